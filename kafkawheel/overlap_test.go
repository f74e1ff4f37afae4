package kafkawheel

import (
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/protocol"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestRoundsOverlapAtADistanceAndMissNoCancel(t *testing.T) {
	f := newFixture(t, 1)
	link := proxy.New(t, "127.0.0.1:0", f.config.Brokers[0])
	tarrytest.Must(t, link.Slow())
	near := tarrytest.Open(t, f.url)
	far := &asksForEnds{}
	config := f.config
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, link.Addr())
		return &endAsker{Conn: conn, all: far}, err
	}
	w := tarrytest.Work(t, tarrytest.New(t, f.reopen(config)), "", nil)
	w.Await(tarrytest.Schedule(t, near, tarry.Task{}).ID, 1)

	var kept, cancelled []tarry.Task
	for i, task := range tarrytest.ScheduleStream(t, near, 500, 4*time.Millisecond) {
		if i%5 != 0 {
			kept = append(kept, task)
			continue
		}
		time.Sleep(time.Until(task.At) - 5*time.Millisecond)
		tarrytest.Must(t, near.Cancel(t.Context(), "", task.ID))
		if time.Now().Before(task.At) {
			cancelled = append(cancelled, task)
		}
	}
	tarrytest.ExpectOnce(t, kept, w)
	for _, task := range cancelled {
		if len(w.Runs(task.ID)) > 0 {
			t.Errorf("task %s ran, though it was cancelled in time", task.ID)
		}
	}
	if far.overlaps.Load() == 0 {
		t.Error("no two requests for the log's end were in flight at once")
	}
}

type asksForEnds struct{ inFlight, overlaps atomic.Int64 }

// An endAsker counts its ListOffsets requests, each until its answer begins to come.
type endAsker struct {
	net.Conn
	all    *asksForEnds
	asking bool
}

func (c *endAsker) Write(p []byte) (int, error) {
	c.asking = len(p) > 6 && protocol.ApiKey(binary.BigEndian.Uint16(p[4:])) == protocol.ListOffsets
	if c.asking && c.all.inFlight.Add(1) > 1 {
		c.all.overlaps.Add(1)
	}
	return c.Conn.Write(p)
}

func (c *endAsker) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.asking {
		c.asking = false
		c.all.inFlight.Add(-1)
	}
	return n, err
}
