package rabbitdlx

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
)

// contentType marks a body as an encoded record. Any other is a plain message.
const contentType = "application/vnd.tarry.task"

// tarry's own headers, with suspicionHeaders. Every hop is a new message with no others, because a
// broker that saw its own x-death again would take the hop for a cycle.
const (
	reasonHeader      = "tarry-reason" // why a task is dead
	deathReasonHeader = "tarry-death-reason"
	deathQueueHeader  = "tarry-death-queue"
)

// An outgoing is a message to publish, with what decides where it goes. The exchange is
// chosen only as it is written, from the time that then remains.
type outgoing struct {
	amqp.Publishing
	queue string
	due   time.Time // the zero time sends it straight there

	stamped bool // it follows the journal, and so takes no hop beyond the horizon
	retried bool // it is for a Retry

	// One of these may take the place of due.
	delay   *DelayConfig
	dead    bool
	parked  bool
	journal bool // it is an entry of the queue's journal
}

func outgoingOf(r backend.Record) outgoing { return stampedOutgoing(r, nil) }

func stampedOutgoing(r backend.Record, stamp *journal.Stamp) outgoing {
	out := outgoing{queue: r.Queue, due: r.At, stamped: stamp != nil}
	out.Publishing = amqp.Publishing{ContentType: contentType, DeliveryMode: amqp.Persistent, Body: journal.Encode(r, stamp)}
	if utf8.ValidString(r.ID) && !strings.ContainsRune(r.ID, 0) && len(r.ID) <= 255 {
		out.MessageId = r.ID // for operators
	}
	return out
}

func (out *outgoing) setHeader(name, value string) {
	if out.Headers == nil {
		out.Headers = amqp.Table{}
	}
	out.Headers[name] = value
}

// An incoming is a message that the broker has delivered, decoded into its task.
type incoming struct {
	backend.Record
	stamp         *journal.Stamp
	err           error // why it could not be decoded; Payload is then the body as it came
	deaths        []Death
	deliveryCount int64 // how often consumers have had it and not acknowledged it
	suspicion     suspicion
}

func decode(queue string, m amqp.Delivery) incoming {
	in := incoming{deaths: deathsOf(m.Headers)}
	for level, header := range suspicionHeaders {
		if m.Headers[header] != nil {
			in.suspicion = level
		}
	}
	in.deliveryCount, _ = m.Headers["x-delivery-count"].(int64)
	if m.ContentType != contentType {
		in.Record = plainRecord(queue, m)
	} else if in.Record, in.stamp, in.err = journal.Decode(queue, m.Body); in.err != nil {
		in.ID = m.MessageId
	}
	return in
}

// plainRecord makes a task, due now, of a message from another program.
func plainRecord(queue string, m amqp.Delivery) backend.Record {
	now := time.Now().Round(0)
	r := backend.Record{Queue: queue, ID: m.MessageId, Payload: m.Body, At: now, FirstAt: now, Attempt: 1, Headers: map[string]string{}}
	if r.ID == "" { // a repeat must get the same one
		sum := sha256.Sum256(fmt.Appendf(nil, "%v %x", lastDeath(m.Headers)["time"], m.Body))
		r.ID = fmt.Sprintf("amqp-%x", sum[:10])
	}
	for name, value := range m.Headers {
		if bytes, ok := value.([]byte); ok {
			value = string(bytes)
		}
		if !isBrokersHeader(name) {
			r.Headers[name] = fmt.Sprint(value)
		}
	}
	return r
}

func isBrokersHeader(name string) bool {
	for _, prefix := range []string{"x-death", "x-first-death-", "x-last-death-", "x-delivery-count", "x-acquired-count", "tarry-"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// toOutgoing returns the message that sends the task on.
func (in incoming) toOutgoing() outgoing {
	out := stampedOutgoing(in.Record, in.stamp)
	if in.err != nil {
		out.Body, out.due = in.Payload, time.Time{}
	}
	for _, death := range in.deaths {
		if death.Reason != Expired {
			out.setHeader(deathReasonHeader, string(death.Reason))
			out.setHeader(deathQueueHeader, death.Queue)
			break
		}
	}
	if in.suspicion != unsuspected {
		out.setHeader(suspicionHeaders[in.suspicion], "true")
	}
	return out
}

// toDead returns the message that keeps the task as dead.
func (in incoming) toDead(reason string) outgoing {
	out := in.toOutgoing()
	out.dead, out.Timestamp = true, time.Now()
	out.setHeader(reasonHeader, reason)
	return out
}
