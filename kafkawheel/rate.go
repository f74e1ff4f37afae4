package kafkawheel

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/timetable"
)

// recentBookings is how far before the end a reader begins. A booking says when it expects to
// start, so the last few give the whole timetable.
const recentBookings = 64

// Book implements backend.Limiter.
func (c *cluster) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	return c.bookings.Book(ctx, queue, b)
}

// A bookingLog is a timetable.Log in a queue's rate topic.
type bookingLog struct {
	cluster *cluster
	name    string
	// key is one random byte, so that compaction leaves 256 bookings at most, and seldom
	// takes one before its writer has read it back.
	key []byte

	topic    topic // that position is in
	position int64
}

func (c *cluster) openBookings(queue string, _ time.Time) timetable.Log {
	return &bookingLog{cluster: c, name: c.name(rateTopic, queue), key: []byte{byte(rand.Uint32())}}
}

func (l *bookingLog) Append(ctx context.Context, entry []byte) error {
	return l.withTopic(ctx, "write to ", func(ctx context.Context, t topic) error {
		return l.cluster.append(ctx, t, 0, []message{{l.key, entry}})
	})
}

// ReadToEnd learns the end from the fetch itself, which spares a round trip.
func (l *bookingLog) ReadToEnd(ctx context.Context, visit func(entry []byte)) error {
	return l.withTopic(ctx, "read ", func(ctx context.Context, t topic) error {
		if t != l.topic {
			if err := l.seekRecent(ctx, t); err != nil {
				return err
			}
		}
		for {
			fetched, err := l.cluster.fetch(ctx, t, 0, l.position, pageBytes, 0)
			if err != nil {
				return err
			}
			l.position, err = fetched.each(func(_ int64, m message) { visit(m.value) })
			if err != nil || l.position >= fetched.End {
				return err
			}
		}
	})
}

func (l *bookingLog) seekRecent(ctx context.Context, t topic) error {
	first, err := l.cluster.offsetAt(ctx, t, 0, kafka.FirstOffset)
	if err != nil {
		return err
	}
	end, err := l.cluster.logEnd(ctx, t, 0)
	if err == nil {
		l.topic, l.position = t, max(first, end-recentBookings)
	}
	return err
}

func (l *bookingLog) withTopic(ctx context.Context, doing string, call func(context.Context, topic) error) error {
	return describe(doing+l.name, withRetries(ctx, func(ctx context.Context) error {
		t, err := l.cluster.ensureTopic(ctx, l.name, 1, nil)
		if err != nil {
			return err
		}
		return call(ctx, t)
	}))
}

func (*bookingLog) Close() {}
