package redisexpiry

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/overlap"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// maxClaim keeps a script's lists well within what Lua can unpack.
	maxClaim = 1000
	// lookAhead is how many of the next due times a claim asks for.
	lookAhead = 4
)

// Await implements overlap.Consumer. Each look at the queue is a claim.
func (c *consumer) Await(ctx context.Context, limit int) (overlap.Call, error) {
	if _, err := c.alarm.Wait(ctx, time.Now().Add(c.store.config.Sweep)); err != nil {
		return overlap.Call{}, err
	}
	return c.plan.Begin(ctx, min(limit, maxClaim)), nil
}

// Claim implements overlap.Consumer.
func (c *consumer) Claim(ctx context.Context, call overlap.Call) ([]backend.Claim, error) {
	ctx, cancel := retry.Linger(ctx)
	defer cancel()
	var publishFor time.Duration
	if c.noEvents.Load() {
		publishFor = c.store.config.Sweep + time.Minute
	}
	t, since := c.tickets.get(call.Limit), time.Now()
	answer, err := c.store.upkeep(ctx, claimScript, c.queue, t.sequence,
		t.token, call.DueBy.UnixMicro(), call.Limit, c.store.leaseMillis(), publishFor.Milliseconds(), lookAhead).StringSlice()
	unanswered := c.tickets.put(t, err)
	if err != nil {
		c.plan.End(call, true, err)
		return nil, describe("claim tasks", err)
	}
	dues := parseScores(answer[0])
	c.plan.Learn(dues)
	c.plan.End(call, unanswered > 0 || len(dues) > 0 && !dues[0].After(call.DueBy), nil)
	if left, err := strconv.ParseInt(answer[1], 10, 64); err == nil && left < c.store.config.Sweep.Milliseconds() {
		c.alarm.Set(time.Now().Add(time.Duration(left+1) * time.Millisecond)) // a lease runs out
	}
	if n := answer[2]; n != "0" {
		c.store.config.Logger.Warn("tarry: took back tasks whose leases ran out", "queue", c.queue, "tasks", n)
	}
	claims := make([]backend.Claim, 0, len(answer)/2)
	for rest := answer[3:]; len(rest) >= 2; rest = rest[2:] {
		record, err := decode(c.queue, rest[0], rest[1])
		claims = append(claims, backend.Claim{Record: record, Token: t.token, Since: since, Err: err})
	}
	return claims, nil
}

func parseScores(text string) (times []time.Time) {
	for field := range strings.FieldsSeq(text) {
		if score, err := strconv.ParseFloat(field, 64); err == nil {
			times = append(times, time.UnixMicro(int64(score)))
		}
	}
	return times
}

func decode(queue, id, stored string) (backend.Record, error) {
	record, err := backend.DecodeRecord(queue, []byte(stored))
	record.ID = id
	if stored == "" {
		err = errors.New("the task's record is gone from the server; check the eviction policy")
	}
	return record, err
}
