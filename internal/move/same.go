package move

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

const probeReason = "a move wrote this to tell its source from its destination; it is safe to discard"

// refuseSame keeps a namespace from being moved onto itself, which would delete it. Many URLs
// lead to one server, so it writes a dead task to the destination and looks for it at the source.
func (m *mover) refuseSame(ctx context.Context, queues []string) error {
	name := m.From.Info().Name
	if name != m.To.Info().Name {
		return nil
	}
	source, keeps := backend.Optional[backend.DeadKeeper](m.From)
	destination, takes := backend.Optional[backend.DeadWriter](m.To)
	if !keeps || !takes {
		return fmt.Errorf("%w: %s cannot tell whether the source and the destination are one", backend.ErrUnsupported, name)
	}
	queue, now := cmp.Or(cmp.Or(queues...), "default"), time.Now()
	probe := backend.Record{Queue: queue, ID: "tarry-move-" + rand.Text(), At: now, FirstAt: now, Attempt: 1}
	if err := destination.PutDead(ctx, queue, []backend.DeadRecord{{Record: probe, Reason: probeReason, DiedAt: now}}); err != nil {
		return err
	}
	_, same, sourceErr := findProbes(ctx, source, queue, probe.ID)
	cleaning, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(retry.CallTimeout, cancel) })()
	keys, kept, err := findProbes(cleaning, destination, queue, probe.ID)
	if err == nil {
		err = destination.Discard(cleaning, queue, keys)
	}
	switch {
	case same:
		return ErrSame
	case err == nil && !kept:
		return errors.New("tarry: the destination has lost a task that it was just given")
	}
	return errors.Join(sourceErr, err)
}

// ErrSame is the refusal to move a namespace onto itself.
var ErrSame = fmt.Errorf("%w destination: it is the same namespace on the same server as the source", backend.ErrInvalid)

// findProbes also returns the keys of any that a move left behind as it was killed.
func findProbes(ctx context.Context, b backend.DeadKeeper, queue, id string) (keys []string, found bool, err error) {
	err = eachDeadPage(ctx, b, queue, func(page []backend.DeadRecord) error {
		for _, t := range page {
			if t.Reason == probeReason {
				keys, found = append(keys, t.Key), found || t.ID == id
			}
		}
		return nil
	})
	return keys, found, err
}
