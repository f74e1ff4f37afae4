package remoting

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net"
	"strings"
	"testing"
	"time"
)

// What a broker answers is tested with the backend. These are answers that none gives.

func FuzzAnswers(f *testing.F) {
	request := frame{Code: pullMessages, ID: 7, Fields: fields{"topic": "t"}}
	f.Add(request.head())
	f.Add([]byte("\x00\x00\x00\x06\x00\x00\x00\x02{}"))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Add(encodeBatch([]Message{{Body: []byte("short")}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decodeMessages(data) // it must not panic
		got, err := readFrame(bytes.NewReader(data))
		if err != nil || got.Code != Code(uint16(got.Code)) {
			return
		}
		again, err := readFrame(bytes.NewReader(append(got.head(), got.body...)))
		if err != nil || again.Code != got.Code || again.ID != got.ID || !maps.Equal(again.Fields, got.Fields) || !bytes.Equal(again.body, got.body) {
			t.Errorf("%+v came back as %+v, %v", got, again, err)
		}
	})
}

// deaf returns a connection to a socket that nobody reads.
func deaf(t *testing.T, timeout time.Duration) *Conn {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	conn, err := Dialer{Timeout: timeout}.Dial(t.Context(), listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func TestCallsGiveUpOnAFullSocket(t *testing.T) {
	conn := deaf(t, time.Hour)
	for range 8 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := conn.Send(ctx, "group", Queue{}, Message{Body: make([]byte, 4<<20)})
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want the context's error", err)
		}
	}
	if conn.Err() != nil || conn.Silence() == 0 {
		t.Errorf("the connection has the error %v and a silence of %v", conn.Err(), conn.Silence())
	}
}

func TestSilenceEndsAConnection(t *testing.T) {
	conn := deaf(t, 500*time.Millisecond)
	if _, err := conn.Topics(t.Context()); err == nil {
		t.Fatal("a call had an answer")
	}
	if <-conn.Done(); !strings.Contains(conn.Err().Error(), "timeout") {
		t.Errorf("it ended with %v", conn.Err())
	}
}
