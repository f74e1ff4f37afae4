package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A deadLog reads a queue's dead topic, and remembers keys but no payloads. It reads
// every discard, which a broker can pick out, but kept tasks only as far as it is
// asked. A task may be in the log many times, and its place is where it is first met.
type deadLog struct {
	broker    *broker
	parts     []*logPart
	places    map[string]logPlace
	discarded map[string]*logPart
}

// A logPart is one message queue of the log.
type logPart struct {
	place
	// floor is the offset that the readers' group has saved. All that still matters
	// from before it has been written again.
	floor int64
	// head tells the message at the floor from any other, and is -1 if there was none.
	head     int64
	headTime time.Time
	end      int64

	discardsTo, keptTo int64 // how far each has been read
	tasks              []logTask
}

type logTask struct {
	key    string
	offset int64
}

type logPlace struct{ part, index int }

func keyOf(m remoting.Stored) string {
	return strings.Clone(strings.TrimSpace(m.Properties[remoting.Key]))
}

// openDeadLog returns a log that has been measured.
func (b *broker) openDeadLog(ctx context.Context, places []place) (*deadLog, error) {
	l := &deadLog{broker: b, places: map[string]logPlace{}, discarded: map[string]*logPart{}}
	for _, p := range places {
		l.parts = append(l.parts, &logPart{place: p, head: -1})
	}
	err := l.eachPart(func(p *logPart) error {
		conn, err := b.connTo(ctx, p.place)
		if err == nil {
			p.floor, _, err = conn.Offset(ctx, b.readersGroup(), p.Queue)
		}
		p.discardsTo, p.keptTo = p.floor, p.floor
		return err
	})
	if err == nil {
		err = l.measure(ctx)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *deadLog) eachPart(f func(*logPart) error) error {
	return cmp.Or(batch.Split(l.parts, func(p *logPart) *logPart { return p }, func(p *logPart, _ []*logPart) []error { return []error{f(p)} })...)
}

// errOutdated says that messages which a deadLog has read are gone.
var errOutdated = errors.New("the dead topic has changed")

// measure finds the ends of each part.
func (l *deadLog) measure(ctx context.Context) error {
	return l.eachPart(func(p *logPart) error {
		batch, err := l.broker.peek(ctx, l.broker.readersGroup(), p.place, p.floor)
		if err == nil && batch.Moved && p.head < 0 {
			p.floor, p.discardsTo, p.keptTo = batch.First, batch.First, batch.First
			batch, err = l.broker.peek(ctx, l.broker.readersGroup(), p.place, p.floor)
		}
		if err != nil {
			return err
		}
		head := remoting.Stored{Position: -1}
		if len(batch.Messages) > 0 {
			head = batch.Messages[0]
		}
		if p.head >= 0 && p.head != head.Position {
			return errOutdated
		}
		p.head, p.headTime, p.end = head.Position, head.StoredAt, batch.End
		return nil
	})
}

func (l *deadLog) scan(ctx context.Context, p *logPart, tag string, from, to int64, visit func(remoting.Stored) bool) (int64, error) {
	conn, err := l.broker.connTo(ctx, p.place)
	if err != nil {
		return from, err
	}
	return scan(ctx, conn, remoting.Pull{Group: l.broker.readersGroup(), Queue: p.Queue, Offset: from, Tag: tag}, to, visit)
}

// readDiscards reads those that are new, as far as end says for each part.
func (l *deadLog) readDiscards(ctx context.Context, end func(*logPart) int64) (err error) {
	for _, p := range l.parts {
		p.discardsTo, err = l.scan(ctx, p, discardedTag, p.discardsTo, end(p), func(m remoting.Stored) bool {
			if m.Properties[remoting.Tag] == discardedTag {
				l.discarded[keyOf(m)] = p
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// walk shows visit the dead tasks after a key, until it returns false. A key that the
// log no longer has leads back to the start, so that no task is missed.
func (l *deadLog) walk(ctx context.Context, after string, visit func(key string, m remoting.Stored) bool) error {
	if err := l.readDiscards(ctx, func(p *logPart) int64 { return p.end }); err != nil {
		return err
	}
	from, err := l.find(ctx, after)
	for more := true; err == nil && more && from.part < len(l.parts); from = (logPlace{part: from.part + 1}) {
		err = l.walkPart(ctx, from, func(key string, m remoting.Stored) bool {
			more = visit(key, m)
			return more
		})
	}
	return err
}

// find returns the place that follows a key's.
func (l *deadLog) find(ctx context.Context, key string) (logPlace, error) {
	for i := 0; key != "" && i <= len(l.parts); i++ {
		if at, ok := l.places[key]; ok {
			return logPlace{at.part, at.index + 1}, nil
		}
		if i < len(l.parts) {
			if err := l.readKept(ctx, i, func(k string, _ remoting.Stored) bool { return k != key }); err != nil {
				return logPlace{}, err
			}
		}
	}
	return logPlace{}, nil
}

// walkPart fetches again the tasks whose places are known, and then reads on.
func (l *deadLog) walkPart(ctx context.Context, from logPlace, visit func(string, remoting.Stored) bool) error {
	p, more := l.parts[from.part], true
	for known := p.tasks[from.index:]; ; {
		i := slices.IndexFunc(known, func(t logTask) bool { return l.discarded[t.key] == nil })
		if i < 0 {
			break
		}
		known = known[i:]
		start := known[0].offset
		next, err := l.scan(ctx, p, "", start, min(start+pullLimit, p.keptTo), func(m remoting.Stored) bool {
			key := keyOf(m)
			if at, ok := l.places[key]; ok && at.part == from.part && p.tasks[at.index].offset == m.Offset && l.discarded[key] == nil {
				more = visit(key, m)
			}
			return more
		})
		if err != nil || !more {
			return err
		}
		for len(known) > 0 && known[0].offset < max(next, start+1) {
			known = known[1:]
		}
	}
	return l.readKept(ctx, from.part, func(key string, m remoting.Stored) bool { return l.discarded[key] != nil || visit(key, m) })
}

// readKept reads on in a part, and shows visit each task that it has not met before.
func (l *deadLog) readKept(ctx context.Context, part int, visit func(string, remoting.Stored) bool) (err error) {
	p := l.parts[part]
	p.keptTo, err = l.scan(ctx, p, keptTag, p.keptTo, p.end, func(m remoting.Stored) bool {
		key := keyOf(m)
		if _, met := l.places[key]; met || m.Properties[remoting.Tag] != keptTag {
			return true
		}
		l.places[key], p.tasks = logPlace{part, len(p.tasks)}, append(p.tasks, logTask{key, m.Offset})
		return visit(key, m)
	})
	return err
}
