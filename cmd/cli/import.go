package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/cmd/internal/taskfile"
)

func (a *app) readFile(path string, opts taskfile.Options, each func(tarry.Task) error) error {
	source := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return usageError("--file: %v", err)
		}
		defer file.Close()
		source = file
	}
	for task, err := range taskfile.Read(source, opts) {
		if err == nil {
			err = each(task)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) scheduleFile(ctx context.Context, s tarry.Scheduler, path string, opts taskfile.Options) error {
	im := &importer{app: a, scheduler: s, seen: map[[2]string]bool{}, reported: time.Now()}
	if file, err := os.Stat(path); err == nil && file.Mode().IsRegular() && path != "-" {
		total := 0
		if err := a.readFile(path, opts, func(t tarry.Task) error { total++; return cmp.Or(im.check(t), ctx.Err()) }); err != nil {
			return fmt.Errorf("%w\nnothing was scheduled", err)
		}
		im.ofTotal = fmt.Sprint(" of ", total)
	}
	err := a.readFile(path, opts, func(t tarry.Task) error { return im.add(ctx, t) })
	err = errors.Join(err, im.flush(ctx))
	if a.json {
		return errors.Join(err, writeJSON(a.stdout, im.counts))
	}
	fmt.Fprintf(a.stdout, "scheduled %d tasks", im.counts.Scheduled)
	if im.counts.Kept > 0 {
		fmt.Fprintf(a.stdout, ", and kept %d that were pending", im.counts.Kept)
	}
	fmt.Fprintln(a.stdout)
	return err
}

// An importer schedules a stream of tasks in batches.
type importer struct {
	*app
	scheduler tarry.Scheduler
	batch     []tarry.Task
	bytes     int
	seen      map[[2]string]bool

	ofTotal  string
	reported time.Time
	counts   struct {
		Scheduled int `json:"scheduled"`
		Kept      int `json:"kept"`
	}
}

// check finds a series that the backend would refuse only when its batch came.
func (im *importer) check(t tarry.Task) error {
	if t.Repeat != "" && !im.scheduler.Capabilities().Replace {
		return fmt.Errorf("%w: the backend cannot keep a series, such as %q; on RabbitMQ and RocketMQ, add journal=true", tarry.ErrUnsupported, t.ID)
	}
	return nil
}

// add ends a batch where an ID comes again, so that the later line wins.
func (im *importer) add(ctx context.Context, t tarry.Task) error {
	key := [2]string{t.Queue, t.ID}
	if len(im.batch) == 1000 || im.bytes > 4<<20 || t.ID != "" && im.seen[key] {
		if err := im.flush(ctx); err != nil {
			return err
		}
	}
	im.batch, im.bytes, im.seen[key] = append(im.batch, t), im.bytes+len(t.Payload), true
	return nil
}

func (im *importer) flush(ctx context.Context) error {
	batch := im.batch
	im.batch, im.bytes = nil, 0
	clear(im.seen)
	if len(batch) == 0 {
		return nil
	}
	_, err := im.scheduler.ScheduleBatch(ctx, batch)
	errs := make([]error, len(batch))
	if some, ok := errors.AsType[*tarry.BatchError](err); ok {
		errs, err = some.Errs, nil
	} else if err != nil {
		return err
	}
	for i, failure := range errs {
		switch {
		case failure == nil:
			im.counts.Scheduled++
		case errors.Is(failure, tarry.ErrExists):
			im.counts.Kept++
		case err == nil:
			err = fmt.Errorf("%w (first for %q)", failure, batch[i].ID)
		}
	}
	if time.Since(im.reported) > time.Second {
		im.reported = time.Now()
		fmt.Fprintf(im.stderr, "%d%s tasks\n", im.counts.Scheduled+im.counts.Kept, im.ofTotal)
	}
	return err
}
