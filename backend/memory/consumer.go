package memory

import (
	"container/heap"
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
)

type consumer struct {
	store *store
	name  string
	queue *queue
	alarm *alarm.Alarm
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	for {
		if claims := c.claim(limit); len(claims) > 0 {
			return claims, nil
		}
		if _, err := c.alarm.Wait(ctx, time.Time{}); err != nil {
			return nil, err
		}
	}
}

// claim takes what is due, and sets the alarm for what is left.
func (c *consumer) claim(limit int) []backend.Claim {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.queue.paused {
		return nil
	}
	var claims []backend.Claim
	pending := &c.queue.pending
	for now := time.Now(); len(claims) < limit && pending.Len() > 0 && !(*pending)[0].At.After(now); {
		t := heap.Pop(pending).(*task)
		t.holder, t.token = c, c.store.nextSerial()
		claims = append(claims, backend.Claim{Record: t.Record, Token: t.token})
	}
	if pending.Len() > 0 {
		c.alarm.Set((*pending)[0].At)
	}
	return claims
}

func (c *consumer) Settle(_ context.Context, outcomes []backend.Outcome) []error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for _, o := range outcomes {
		t := c.queue.tasks[o.ID]
		if t == nil || t.token != o.Token {
			o.ReportStale()
			continue
		}
		switch o.Action {
		case backend.Done:
			c.queue.remove(o.ID)
		case backend.Retry, backend.Release:
			c.store.requeue(c.queue, t, o.Record, o.Reason)
		case backend.Dead:
			c.queue.remove(o.ID)
			c.store.addDead(c.queue, o.Record, o.Reason, time.Now())
		case backend.Extend: // claims here never run out
		}
	}
	return nil
}

func (c *consumer) Close() error {
	c.store.alarms.Remove(c.name, c.alarm)
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for _, t := range c.queue.tasks {
		if t.holder == c {
			c.store.requeue(c.queue, t, t.Record, "")
		}
	}
	return nil
}
