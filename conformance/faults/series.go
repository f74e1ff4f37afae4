package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
)

// Every series has the same period, by one rule or the other.
const (
	period    = 2 * time.Second
	everyRule = "@every 2s"
	cronRule  = "*/2 * * * * *"
)

func newSeries(queue, id, rule string, s script) tarry.Task {
	payload, _ := json.Marshal(s) // it has only numbers and booleans
	// Each process declares something else, so that no backend can take it for no change.
	headers := map[string]string{"declared-by": strconv.Itoa(os.Getpid())}
	return tarry.Task{Queue: queue, ID: id, Repeat: rule, Payload: payload, Headers: headers}
}

// timetable returns a queue's part of the n series of a storm. One in four is the witness's,
// and so is not declared again after a fault, which would hide that it had ended.
func timetable(queue string, n int) (series []tarry.Task) {
	for i := range n {
		s := script{FailFirst: i%10 == 3}
		if i%7 == 2 {
			s.Work = 300 * time.Millisecond
		}
		if (i%8 < 2) == (queue == witnessQueue) {
			series = append(series, newSeries(queue, fmt.Sprint("series-", i), []string{everyRule, cronRule}[i%2], s))
		}
	}
	return series
}

// declare starts series before any worker declares them again, so that their grids are known.
// Those that count from their first run are spread over a stretch of time.
func (r *run) declare(ctx context.Context, series []tarry.Task, spread time.Duration) error {
	if len(series) == 0 {
		return nil
	}
	called := time.Now()
	for i := range series {
		series[i].At = called.Truncate(period).Add(period)
		if series[i].Repeat == everyRule {
			offset := spread * time.Duration(i) / time.Duration(len(series))
			series[i].At = called.Add(offset).Truncate(time.Millisecond).Add(time.Second / 2)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := r.scheduler.ScheduleBatch(ctx, series); err != nil {
		return fmt.Errorf("cannot declare the series: %w", err)
	}
	for _, task := range series {
		r.history.add(event{Kind: declared, ID: task.ID, Called: called, Time: time.Now(), Due: task.At})
	}
	return nil
}

// watch lets series settle after the last fault has healed, and then sees each through two
// periods in which nothing is excused.
func (r *run) watch(ctx context.Context, series []tarry.Task, healed time.Time) error {
	if len(series) == 0 {
		return nil
	}
	// What a fault has left claimed comes back within a lease. The judge names whatever is
	// still missing when these give up.
	_ = r.until(ctx, "the series to go on", r.history.wentOn(series, healed.Add(r.lease)))
	now := time.Now()
	for _, task := range series {
		r.history.add(event{Kind: steadied, ID: task.ID, Time: now})
	}
	_ = r.until(ctx, "two more occurrences", r.history.wentOn(series, now.Add(period)))
	return ctx.Err()
}

// fuse is the time from a doomed worker's first start to its death.
const fuse = 500 * time.Millisecond

// killAroundAnEnd kills a worker just before one occurrence's handler returns, and from 0.1
// to 400 ms after those of others have. So some outcome is likely to be half recorded, which
// leaves a broker with both an occurrence and its successor.
func (r *run) killAroundAnEnd(ctx context.Context) error {
	const name = "kill -9 of a worker around the end of an occurrence"
	series := []tarry.Task{newSeries(seriesQueue, "running at the kill", everyRule, script{})}
	for lead := 100 * time.Microsecond; lead < fuse; lead *= 2 {
		series = append(series, newSeries(seriesQueue, fmt.Sprint(lead, " before the kill"), everyRule, script{BeforeKill: lead}))
	}
	doomed, err := r.launcher.start(seriesQueue, doomedVariable+"=1")
	if err == nil {
		err = r.runOne(ctx, seriesQueue, "before "+name)
	}
	if err != nil {
		return err
	}
	in := r.begin(name, len(series))
	if err := r.declare(ctx, series, 0); err != nil {
		return err
	}
	if err := r.until(ctx, "the worker to kill itself", doomed.hasExited); err != nil {
		return err
	}
	in.mended = time.Now()
	heir, err := r.launcher.start(seriesQueue)
	if err != nil {
		return err
	}
	defer heir.kill()
	return r.watch(ctx, series, in.mended)
}

// redeclare does what a replica does as it starts.
func redeclare(ctx context.Context, s tarry.Scheduler, queue string) error {
	n, _ := strconv.Atoi(os.Getenv(seriesVariable)) // unset means none
	series := timetable(queue, n)
	if len(series) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	_, err := s.ScheduleBatch(ctx, series)
	return err
}
