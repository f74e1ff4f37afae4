package redisexpiry

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/alarm"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

// maxClaim keeps a script's lists well within what Lua can unpack.
const maxClaim = 1000

type consumer struct {
	store *store
	queue string
	alarm *alarm.Alarm

	// A claim that fails is made again with the same serial and token, which
	// recovers the tasks if only the answer was lost.
	lane     lane
	token    uint64
	nextLook time.Time

	deaf      atomic.Bool // the server may send no keyspace events
	stop      context.CancelFunc
	listening sync.WaitGroup
}

func (s *store) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c := &consumer{store: s, queue: queue, alarm: s.alarms.Add(queue), lane: newLane(), token: rand.Uint64()}
	// With no outcomes this only shows that the user may run the scripts.
	if err := s.run(ctx, settleScript, queue, c.lane, 0).Err(); err != nil {
		s.alarms.Remove(queue, c.alarm)
		return nil, describe("connect", err)
	}
	ctx, c.stop = context.WithCancel(ctx)
	c.listening.Go(func() {
		retry.Outage.Supervise(ctx, func() error { return c.listen(ctx) }, func(err error) {
			s.config.Logger.Warn("tarry: not subscribed; other processes' tasks are noticed at each sweep", "queue", queue, "error", err)
		})
	})
	return c, nil
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	for ctx.Err() == nil {
		if time.Now().Before(c.nextLook) {
			if _, err := c.alarm.Wait(ctx, c.nextLook); err != nil {
				return nil, err
			}
		}
		c.nextLook = time.Time{}
		if claims, err := c.claim(ctx, min(limit, maxClaim)); err != nil || len(claims) > 0 {
			return claims, describe("claim tasks", err)
		}
	}
	return nil, ctx.Err()
}

func (c *consumer) claim(ctx context.Context, limit int) ([]backend.Claim, error) {
	call, cancel := retry.Linger(ctx)
	defer cancel()
	var publishFor time.Duration
	if c.deaf.Load() {
		publishFor = c.store.config.Sweep + time.Minute
	}
	now, token := time.Now(), c.token
	answer, err := c.store.run(call, claimScript, c.queue, c.lane,
		token, now.UnixMicro(), limit, c.store.leaseMillis(), publishFor.Milliseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	c.lane.serial++
	c.token++
	c.planNextLook(answer[0], answer[1])
	if n := answer[2]; n != "0" {
		c.store.config.Logger.Warn("tarry: took back tasks whose leases ran out", "queue", c.queue, "tasks", n)
	}
	claims := make([]backend.Claim, 0, len(answer)/2)
	for rest := answer[3:]; len(rest) >= 2; rest = rest[2:] {
		record, err := decode(c.queue, rest[0], rest[1])
		claims = append(claims, backend.Claim{Record: record, Token: token, Since: now, Err: err})
	}
	return claims, nil
}

func decode(queue, id, stored string) (backend.Record, error) {
	record, err := codec.DecodeRecord(queue, []byte(stored))
	if record.ID = id; stored == "" {
		err = errors.New("the task's record is gone from the server; check the eviction policy")
	}
	return record, err
}

func (c *consumer) planNextLook(nextScore, leaseMillisLeft string) {
	if score, err := strconv.ParseFloat(nextScore, 64); err == nil {
		c.alarm.Set(time.UnixMicro(int64(score)))
	}
	pause := c.store.config.Sweep
	if left, err := strconv.ParseInt(leaseMillisLeft, 10, 64); err == nil {
		pause = min(pause, time.Duration(left+1)*time.Millisecond)
	}
	c.nextLook = time.Now().Add(pause)
}

// leaseMillis has two more, for rounding the lease and the server's clock.
func (s *store) leaseMillis() int64 { return s.config.Lease.Milliseconds() + 2 }

var actionNames = [...]string{
	backend.Done: "done", backend.Retry: "retry", backend.Dead: "dead", backend.Release: "release", backend.Extend: "extend",
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	args := append(make([]any, 0, 1+5*len(outcomes)), c.store.leaseMillis())
	for _, o := range outcomes {
		args = append(args, actionNames[o.Action], o.ID, o.Token)
		switch o.Action {
		case backend.Retry, backend.Release:
			args = append(args, scoreOf(o.At), codec.AppendTurn(nil, o.Record))
		default:
			args = append(args, o.Reason, "")
		}
	}
	err := c.store.run(ctx, settleScript, c.queue, lane{}, args...).Err()
	for _, o := range outcomes {
		if o.Action == backend.Retry || o.Action == backend.Release {
			c.store.alarms.Set(c.queue, time.UnixMicro(scoreOf(o.At)))
		}
	}
	return backend.FailAll(len(outcomes), describe("settle tasks", err))
}

func (c *consumer) Close() error {
	c.stop()
	c.listening.Wait()
	c.store.alarms.Remove(c.queue, c.alarm)
	return nil
}
