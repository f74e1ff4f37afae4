package scanner

import (
	"cmp"
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// scanAhead is how many of the next due times a scan reads.
	scanAhead = 32
	// scanGap is how long a scan serves while tasks fall due in quick succession. One that
	// is stored meanwhile can wait so long, for the claim that is made for another.
	scanGap = 5 * time.Millisecond
)

// lockedRows paces claims while the only due rows are locked by someone else.
var lockedRows = retry.Backoff{First: time.Millisecond, Limit: 100 * time.Millisecond}

// scan sets the alarm and the time of the next scan from what the table holds.
func (c *consumer) scan(ctx context.Context) error {
	ctx, cancel := retry.Linger(ctx) // a cancelled call costs its connection, which other queues share
	defer cancel()
	began := time.Now()
	asked, claiming := c.plan.Asked()
	var after int64
	if !asked.IsZero() {
		after = asked.UnixNano()
	}
	var outlook Outlook
	err := c.backend.untilUncontended(ctx, "scan", func() (err error) {
		outlook, err = c.backend.store.Scan(ctx, c.queue, after)
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextScan = began // unless all goes well
	if err != nil {
		return err
	}
	now := time.Now()
	if !began.Before(c.lastScan) { // or else a later scan has answered first
		if outlook.Paused != c.paused {
			c.wakeAwait()
		}
		c.lastScan, c.first, c.paused = began, outlook.First, outlook.Paused
	}
	c.plan.Learn(outlook.nextTimes())
	switch passedOver := outlook.First.Valid && outlook.First.Int64 <= after; {
	case claiming: // a scan follows that claim too
	case !passedOver || c.paused:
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

// needsScan reports whether a scan should follow a claim that has left nothing due.
func (c *consumer) needsScan() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.lastScan) > scanGap || c.plan.Within(time.Now().Add(scanGap)) < 2
}

// rescan is a scan beside Await. It wakes Await to report a fault, or if that would otherwise
// sleep for too long.
func (c *consumer) rescan(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	_, was := c.state()
	err := c.scan(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || c.nextScan.Before(was) {
		c.fault = cmp.Or(c.fault, err)
		c.wakeAwait()
	}
}

// takeFault returns, once, the error of a scan beside Await.
func (c *consumer) takeFault() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err, c.fault = c.fault, nil
	return err
}

// wakeAwait has it scan, whichever alarm it waits on.
func (c *consumer) wakeAwait() {
	c.alarm.Nudge()
	c.pauseAlarm.Nudge()
}

func (c *consumer) state() (paused bool, nextScan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.paused, c.nextScan
}

// checkPause scans, unless what the last scan saw of a pause is still good. A backlog
// is claimed without scans, and a claim may have waited long for other writers.
func (c *consumer) checkPause(ctx context.Context) (paused bool, err error) {
	c.checkingPause.Lock()
	defer c.checkingPause.Unlock()
	now := time.Now()
	changed, err := c.pauseAlarm.Wait(ctx, now)
	c.mu.Lock()
	stale := now.Sub(c.lastScan) > c.backend.config.Interval
	c.mu.Unlock()
	if err == nil && (changed || stale) {
		err = c.scan(ctx)
	}
	paused, _ = c.state()
	return paused, err
}
