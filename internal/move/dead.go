package move

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
)

// maxDeadBytes is the most that one PutDead is given, as the driver contract promises.
const maxDeadBytes = 4 << 20

// eachDeadPage walks a queue's dead tasks.
func eachDeadPage(ctx context.Context, b backend.DeadKeeper, queue string, visit func([]backend.DeadRecord) error) error {
	for after, limit := "", minPage; ; {
		page, err := b.ListDead(ctx, queue, after, limit)
		if err != nil || len(page) == 0 {
			return err
		}
		last, listed, size := page[len(page)-1], len(page), 0
		for _, t := range page {
			size += deadSize(t)
		}
		if err := visit(page); err != nil || listed < limit {
			return err
		}
		after, limit = cmp.Or(last.Cursor, last.Key), nextLimit(listed, size)
	}
}

func deadSize(t backend.DeadRecord) int { return t.Size() + len(t.Reason) }

// A fingerprint tells a dead task from others on any backend. Keys are each backend's own.
type fingerprint [16]byte

func fingerprintOf(t backend.DeadRecord) fingerprint {
	sum := sha256.Sum256(backend.AppendRecord([]byte(t.Reason), t.Record))
	return fingerprint(sum[:])
}

// moveDead returns how many tasks must stay, because they cannot be decoded, are over
// tarry's limits, or the destination has no place for them.
func (m *mover) moveDead(ctx context.Context, queue string) (left int, err error) {
	source, keeps := backend.Optional[backend.DeadKeeper](m.From)
	if !keeps {
		return 0, nil
	}
	destination, takes := backend.Optional[backend.DeadWriter](m.To)
	err = m.persist(ctx, func() error {
		var there map[fingerprint]bool // those that an earlier try may have stored
		left = 0
		return eachDeadPage(ctx, source, queue, func(page []backend.DeadRecord) (err error) {
			listed := len(page)
			page = slices.DeleteFunc(page, func(t backend.DeadRecord) bool { return t.Err != nil || !takes || limits.Check(t.Record) != nil })
			left += listed - len(page)
			if len(page) > 0 && there == nil {
				there, err = fingerprints(ctx, destination, queue)
			}
			if err != nil || len(page) == 0 {
				return err
			}
			return m.moveDeadPage(ctx, source, destination, queue, page, there)
		})
	})
	return left, err
}

func fingerprints(ctx context.Context, b backend.DeadKeeper, queue string) (map[fingerprint]bool, error) {
	found := map[fingerprint]bool{}
	return found, eachDeadPage(ctx, b, queue, func(page []backend.DeadRecord) error {
		for _, t := range page {
			found[fingerprintOf(t)] = true
		}
		return nil
	})
}

func (m *mover) moveDeadPage(ctx context.Context, source backend.DeadKeeper, destination backend.DeadWriter, queue string, page []backend.DeadRecord, there map[fingerprint]bool) error {
	keys := make([]string, len(page))
	for i, t := range page {
		keys[i] = t.Key
	}
	page = slices.DeleteFunc(page, func(t backend.DeadRecord) bool { return there[fingerprintOf(t)] })
	m.update(func(r *Report) { r.Skipped += len(keys) - len(page) })
	for len(page) > 0 {
		n := 1
		for size := deadSize(page[0]); n < len(page) && size+deadSize(page[n]) <= maxDeadBytes; n++ {
			size += deadSize(page[n])
		}
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := destination.PutDead(call, queue, page[:n])
		cancel()
		if err != nil {
			return err
		}
		m.update(func(r *Report) { r.Dead += n })
		page = page[n:]
	}
	return source.Discard(ctx, queue, keys)
}
