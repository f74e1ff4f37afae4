package scanner

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/retry"
)

const maxClaim = 1000

// lockedRows paces claims while the only due rows are locked by someone else.
var lockedRows = retry.Backoff{First: time.Millisecond, Limit: 100 * time.Millisecond}

type consumer struct {
	backend *Backend
	queue   string
	alarm   *alarm.Alarm // rings when there should be rows to claim

	pauseAlarm *alarm.Alarm // rings when the queue has been paused or resumed
	paused     bool         // at the last scan

	lastScan    time.Time
	nextScan    time.Time
	claimedUpTo int64 // the last claim took every unlocked row due by this time
	emptyClaims int   // in a row

	reclaimer *reclaimer
	release   func() // the connection that is kept for workers
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	for {
		if !time.Now().Before(c.nextScan) {
			if err := c.scan(ctx); err != nil {
				return nil, err
			}
		}
		awaited := c.alarm
		if c.paused {
			awaited = c.pauseAlarm
		}
		rang, err := awaited.Wait(ctx, c.nextScan)
		if err != nil {
			return nil, err
		}
		if !rang || c.paused {
			c.nextScan = time.Time{}
			continue
		}
		if claims, err := c.claim(ctx, min(limit, maxClaim)); err != nil || len(claims) > 0 {
			return claims, err
		}
	}
}

// scan sets the alarm and the time of the next scan from what the table holds.
func (c *consumer) scan(ctx context.Context) error {
	ctx, cancel := retry.Linger(ctx) // a cancelled call costs its connection, which other queues share
	defer cancel()
	var outlook Outlook
	err := c.backend.untilUncontended(ctx, "scan", func() (err error) {
		outlook, err = c.backend.store.Scan(ctx, c.queue, c.claimedUpTo)
		return err
	})
	if err != nil {
		return err
	}
	now := time.Now()
	c.lastScan, c.paused = now, outlook.Paused
	if outlook.Next.Valid {
		c.alarm.Set(time.Unix(0, outlook.Next.Int64))
	}
	switch passedOver := outlook.First.Valid && outlook.First.Int64 <= c.claimedUpTo; {
	case !passedOver:
		c.emptyClaims = 0
	case c.emptyClaims == 0:
		c.alarm.Set(now.Round(0))
	default:
		c.alarm.Set(now.Round(0).Add(lockedRows.After(c.emptyClaims)))
	}
	pause, err := c.reclaimer.note(outlook.LeaseLeft)
	if err == nil {
		c.nextScan = now.Add(min(pause, c.backend.scanPause()))
	}
	return err
}

// checkPause scans, unless what the last scan saw of a pause is still good. A backlog
// is claimed without scans, and a claim may have waited long for other writers.
func (c *consumer) checkPause(ctx context.Context) error {
	now := time.Now()
	changed, err := c.pauseAlarm.Wait(ctx, now)
	if err != nil || !changed && now.Sub(c.lastScan) <= c.backend.config.Interval {
		return err
	}
	return c.scan(ctx)
}

func (c *consumer) claim(ctx context.Context, limit int) ([]backend.Claim, error) {
	call, cancel := retry.Linger(ctx)
	defer cancel()
	token := 1 + rand.Int64N(math.MaxInt64-1)
	var now time.Time
	var rows []Row
	err := c.backend.untilUncontended(call, "claim tasks", func() (err error) {
		if err := c.checkPause(call); err != nil || c.paused {
			return err
		}
		now = time.Now()
		rows, err = c.backend.store.Claim(call, c.queue, now.UnixNano(), token, limit)
		return err
	})
	if err != nil || c.paused {
		c.nextScan = time.Time{}
		return nil, err
	}
	if len(rows) == limit {
		c.alarm.Set(now.Round(0)) // a backlog needs no scan to find it
	} else {
		c.nextScan, c.claimedUpTo = time.Time{}, now.UnixNano()
	}
	c.emptyClaims++
	if len(rows) > 0 {
		c.emptyClaims = 0
	}
	claims := make([]backend.Claim, len(rows))
	for i, row := range rows {
		record, err := row.record(c.queue)
		claims[i] = backend.Claim{Record: record, Token: uint64(token), Since: now, Err: err}
	}
	return claims, nil
}

func (c *consumer) Close() error {
	c.reclaimer.close()
	c.release()
	c.backend.alarms.Remove(c.queue, c.alarm)
	c.backend.alarms.Remove(pauseTopic(c.queue), c.pauseAlarm)
	return nil
}
