package kafkawheel

import (
	"context"
	"errors"

	"github.com/tarry-go/tarry/backend"
)

var errAmendmentGone = errors.New("the series has been declared again since it was claimed")

// refresher returns the Claim.Refresh of a series that has an amendment.
func (p *partition) refresher(token uint64, amendment entry) func(context.Context, backend.Record) (backend.Record, error) {
	return func(ctx context.Context, series backend.Record) (backend.Record, error) {
		logger := p.consumer.cluster.config.Logger
		m, err := p.readAmendment(ctx, amendment)
		if err != nil {
			if ctx.Err() == nil {
				logger.Warn("tarry: cannot read a series' latest payload, so the occurrence waits", "queue", series.Queue, "id", series.ID, "error", err)
			}
			return series, describe("read a series' payload", err)
		}
		if series, err = amended(series, m); err != nil { // it stays in the log, for a worker that can read it
			logger.Error("tarry: cannot decode a series' latest payload, so it runs with the one before", "queue", series.Queue, "id", series.ID, "error", err)
			return series, nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if c, open := p.claims[token]; open {
			c.body.value, c.amendmentKey, c.rank = entryOf(amendment.rank, series), m.key, amendment.rank
			p.claims[token] = c
		}
		return series, nil
	}
}

func (p *partition) readAmendment(ctx context.Context, amendment entry) (found message, _ error) {
	fetched, err := p.consumer.cluster.fetch(ctx, p.topic, p.number, amendment.offset-1, 1, 0)
	if err == nil {
		_, err = fetched.each(func(offset int64, m message) {
			if offset == amendment.offset-1 {
				found = m.clone()
			}
		})
	}
	if err == nil && found.key == nil {
		err = errAmendmentGone
	}
	return found, err
}
