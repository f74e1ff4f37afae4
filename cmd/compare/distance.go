package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry/cmd/internal/bench"
	"github.com/tarry-go/tarry/internal/clock"
	"github.com/tarry-go/tarry/internal/wake"
)

// roundTrip is about that between two zones of a cloud's region.
const roundTrip = 2 * time.Millisecond

// relayHost is where the relays listen, each on its server's port. Kafka and RocketMQ tell
// clients where to connect, so scripts/servers has one of each that names this host.
const relayHost = "127.0.0.2"

// distant is tarry behind a relay that adds roundTrip. It lasts as long as ctx.
func distant(ctx context.Context, server string) (bench.Subject, error) {
	name := "TARRY_TEST_" + cmp.Or(map[string]string{"KAFKA": "KAFKA_RELAYED", "ROCKETMQ": "ROCKETMQ_GUARDED"}[server], server)
	u, err := url.Parse(os.Getenv(name))
	if err != nil {
		return bench.Subject{}, errors.New(name + " is not a URL")
	}
	upstream := cmp.Or(os.Getenv(name+"_BROKER"), u.Host)
	_, port, _ := strings.Cut(upstream, ":")
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(relayHost, port))
	if err != nil {
		return bench.Subject{}, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // it only ends the loop
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(ctx, client, upstream)
		}
	}()
	if upstream == u.Host {
		u.Host = listener.Addr().String()
	}
	subject := bench.Tarry(u.String())
	subject.Name += ", 2 ms away"
	subject.Only, subject.Describe, subject.Cold = []string{"steady", "drain"}, nil, server == "ROCKETMQ"
	return subject, nil
}

// relay is not toxiproxy, which sleeps on Go's timers and so adds up to a millisecond more.
// It delays one direction by the whole round trip, which takes one wake-up and not two.
func relay(ctx context.Context, client net.Conn, upstream string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	ended := make(chan struct{}, 2)
	go func() {
		_, _ = io.Copy(server, client) // whatever ends it ends the relay
		ended <- struct{}{}
	}()
	go func() {
		copyLate(client, server)
		ended <- struct{}{}
	}()
	<-ended
}

// copyLate passes on each read after roundTrip, without making the next read wait.
func copyLate(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			inFlight <- packet{slices.Clone(buffer[:n]), time.Now().Add(roundTrip)}
		}
	}()
	rang := wake.NewSignal()
	timer := clock.NewTimer(rang.Send)
	for p := range inFlight {
		for time.Now().Before(p.due) {
			timer.Set(p.due)
			<-rang
		}
		_, _ = to.Write(p.data) // if it is closed, the other direction ends the relay
	}
}
