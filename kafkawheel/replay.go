package kafkawheel

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// maxReplayed bounds the tasks that a replay has in its index, to about 25 MiB.
// An amendment takes as much as amendmentWeight more of them.
const maxReplayed, amendmentWeight = 250_000, 3

// A replay finds the live tasks of a partition as a worker would, but writes nothing and
// joins no group. It reads the log twice: to learn which messages have won, and to show
// those. If that is too many to remember, it halves the IDs and reads the log for each half.
type replay struct {
	cluster   *cluster
	topic     topic
	queue     string
	partition int
	end       int64
	limit     int
	seed      maphash.Seed

	// visit must clone the task to keep it.
	visit func(backend.Stored)
}

func (c *cluster) newReplay(ctx context.Context, t topic, queue string, partition int, visit func(backend.Stored)) (*replay, error) {
	end, err := c.logEnd(ctx, t, partition)
	return &replay{cluster: c, topic: t, queue: queue, partition: partition, end: end, limit: maxReplayed, seed: maphash.MakeSeed(), visit: visit}, err
}

// replayQueue shows visit every live task of a queue, in no order. It returns how far it has
// read each partition.
func (c *cluster) replayQueue(ctx context.Context, queue string, visit func(backend.Stored)) (ends []int64, _ error) {
	t, err := c.existing(ctx, c.name(tasksTopic, queue))
	for partition := 0; err == nil && partition < t.partitions; partition++ {
		var r *replay
		if r, err = c.newReplay(ctx, t, queue, partition, visit); err == nil {
			ends, err = append(ends, r.end), r.run(ctx, 0, 1)
		}
	}
	return ends, err
}

// run replays the IDs whose hashes leave a remainder, when they are divided into parts.
func (r *replay) run(ctx context.Context, remainder, parts uint64) error {
	fits, err := r.runIfFits(ctx, func(id []byte) bool { return maphash.Bytes(r.seed, id)%parts == remainder })
	if err != nil || fits {
		return err
	}
	if err := r.run(ctx, remainder, 2*parts); err != nil {
		return err
	}
	return r.run(ctx, remainder+parts, 2*parts)
}

// runIfFits shows nothing if the wanted IDs are too many.
func (r *replay) runIfFits(ctx context.Context, wanted func(id []byte) bool) (fits bool, _ error) {
	x, now := newIndex(0), time.Now()
	indexing, stop := context.WithCancel(ctx)
	defer stop()
	err := r.scan(indexing, wanted, func(offset int64, m message) {
		x.apply(offset, m, now)
		clear(x.losers) // these two are for a worker to act on
		x.upcoming = x.upcoming[:0]
		if len(x.byID)+amendmentWeight*len(x.amendments) > r.limit {
			stop()
		}
	})
	switch {
	case indexing.Err() != nil:
		return false, ctx.Err()
	case err != nil || len(x.byID) == len(x.cancels):
		return true, err
	}
	return true, r.show(ctx, wanted, x)
}

// show visits the tasks that have won. An amendment may be on either side of its series, so
// those take one more pass, and no payload is kept meanwhile.
func (r *replay) show(ctx context.Context, wanted func(id []byte) bool, x *index) error {
	byAmendment := map[int64]backend.Record{}
	err := r.scan(ctx, wanted, func(offset int64, m message) {
		_, id, known := parseKey(m.key)
		timer := x.byID[x.digestOf(id, known)]
		if _, isCancel := x.cancels[string(m.key)]; timer == 0 || !x.isCurrent(ref{timer, offset}) || isCancel {
			return
		}
		record, err := decode(r.queue, m)
		if amendment, ok := x.amendments[timer]; ok && err == nil {
			record.Payload, record.Headers = nil, nil
			byAmendment[amendment.rank] = record
		} else {
			r.visit(backend.Stored{Record: record, Err: err, Token: uint64(x.rankOf(timer))})
		}
	})
	if err != nil || len(byAmendment) == 0 {
		return err
	}
	return r.scan(ctx, wanted, func(offset int64, m message) {
		if series, ok := byAmendment[offset]; ok {
			record, err := amended(series, m)
			r.visit(backend.Stored{Record: record, Err: err, Token: uint64(offset)})
		}
	})
}

func (r *replay) scan(ctx context.Context, wanted func(id []byte) bool, visit func(int64, message)) error {
	return r.cluster.scanPartition(ctx, r.topic, r.partition, 0, r.end, func(offset int64, m message) {
		if _, id, _ := parseKey(m.key); wanted(id) {
			visit(offset, m)
		}
	})
}
