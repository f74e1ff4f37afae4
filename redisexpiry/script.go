package redisexpiry

import (
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/retry"
)

//go:embed lua
var sources embed.FS

var (
	putScript    = loadScript("put")
	cancelScript = loadScript("cancel")
	claimScript  = loadScript("claim")
	listScript   = loadScript("list")
	settleScript = loadScript("settle")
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
func (s *store) keys(queue, lane string) []string {
	keys := []string{"due", "tasks", "leases", "claims", "dead", "alarm", "deaf", "receipt:" + lane}
	prefix := queuePrefix(s.config.Namespace, queue)
	for i, name := range keys {
		keys[i] = prefix + name
	}
	return keys
}

// scoreOf rounds up to microseconds, the finest unit that a score holds exactly.
func scoreOf(t time.Time) int64 { return max(0, t.Add(time.Microsecond-1).UnixMicro()) }

// A lane numbers calls that are made one after another, so that a script can
// tell a replay from a new call.
type lane struct {
	name   string
	serial int64
}

func newLane() lane { return lane{name: rand.Text()[:16], serial: 1} }

// A lanePool keeps the receipts on the server as few as the calls in flight.
type lanePool struct {
	mu   sync.Mutex
	free []lane
}

func (p *lanePool) get() lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return newLane()
	}
	l := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return l
}

func (p *lanePool) put(l lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.serial++
	p.free = append(p.free, l)
}

// run runs a script, and returns when ctx ends even if the client would not.
func (s *store) run(ctx context.Context, script *redis.Script, queue string, l lane, args ...any) *redis.Cmd {
	return abandonable(ctx, func() *redis.Cmd {
		return script.Run(ctx, s.client, s.keys(queue, l.name), append([]any{l.serial}, args...)...)
	})
}

// write runs a script on a caller's behalf, and waits for Config.Replicas.
func (s *store) write(ctx context.Context, script *redis.Script, queue string, args ...any) *redis.Cmd {
	l := s.lanes.get()
	defer s.lanes.put(l)
	if s.config.Replicas == 0 {
		return s.run(ctx, script, queue, l, args...)
	}
	return abandonable(ctx, func() *redis.Cmd {
		return s.replicate(ctx, script, s.keys(queue, l.name), append([]any{l.serial}, args...))
	})
}

// replicate uses a pipeline, because WAIT covers only its own connection.
func (s *store) replicate(ctx context.Context, script *redis.Script, keys []string, args []any) *redis.Cmd {
	const patience = 2 * time.Second
	node, err := s.primaryOf(ctx, keys[0])
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	pipe := node.Pipeline()
	result := script.Eval(ctx, pipe, keys, args...)
	wait := pipe.Do(ctx, "WAIT", s.config.Replicas, patience.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		if s.cluster != nil {
			s.cluster.ReloadState(ctx) // a node's own client follows no redirect
		}
		return redis.NewCmdResult(nil, err)
	}
	if have, _ := wait.Int(); have < s.config.Replicas {
		result.SetErr(fmt.Errorf("only %d of %d replicas had the write after %v", have, s.config.Replicas, patience))
	}
	return result
}

func abandonable(ctx context.Context, call func() *redis.Cmd) *redis.Cmd {
	result, err := retry.Abandonable(ctx, func() (*redis.Cmd, error) { return call(), nil })
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return result
}
