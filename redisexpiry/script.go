package redisexpiry

import (
	"crypto/rand"
	"embed"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var sources embed.FS

var (
	putScript     = loadScript("put")
	cancelScript  = loadScript("cancel")
	claimScript   = loadScript("claim")
	settleScript  = loadScript("settle")
	probeScript   = loadScript("probe")
	statsScript   = loadScript("stats")
	getScript     = loadScript("get")
	removeScript  = loadScript("remove")
	putDeadScript = loadScript("putdead")
	listScript    = loadScript("list")

	pauseScript      = loadScript("pause")
	pausedScript     = loadScript("paused")
	bookScript       = loadScript("book")
	rescheduleScript = loadScript("reschedule")
)

func loadScript(name string) *redis.Script {
	var text []byte
	for _, part := range []string{"prelude", name} {
		source, err := sources.ReadFile("lua/" + part + ".lua")
		if err != nil {
			panic(err)
		}
		text = append(text, source...)
	}
	return redis.NewScript(string(text))
}

// queuePrefix makes the queue the hash tag, so that its keys share a slot.
func queuePrefix(namespace, queue string) string { return namespace + ":{" + queue + "}:" }

func (s *store) key(queue, name string) string { return queuePrefix(s.config.Namespace, queue) + name }

// keys are in the order that lua/prelude.lua expects.
func (s *store) keys(queue, sequence string) []string {
	keys := []string{"due", "tasks", "leases", "claims", "dead", "alarm", "deaf", "receipt:" + sequence}
	prefix := queuePrefix(s.config.Namespace, queue)
	for i, name := range keys {
		keys[i] = prefix + name
	}
	return keys
}

// scoreOf rounds up to microseconds, the finest unit that a score holds exactly.
func scoreOf(t time.Time) int64 { return max(0, t.Add(time.Microsecond-1).UnixMicro()) }

// A sequence numbers calls that are made one after another, so that a script can
// tell a replay from a new call.
type sequence struct {
	name   string
	serial int64
}

func newSequence() sequence { return sequence{name: rand.Text()[:16], serial: 1} }

// A sequencePool keeps the receipts on the server as few as the calls in flight.
type sequencePool struct {
	mu   sync.Mutex
	free []sequence
}

func (p *sequencePool) get() sequence {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return newSequence()
	}
	seq := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return seq
}

func (p *sequencePool) put(seq sequence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seq.serial++
	p.free = append(p.free, seq)
}
