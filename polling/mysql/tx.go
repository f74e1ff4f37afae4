package mysql

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

func (s *store) InTx(tx any) (scanner.TxWriter, error) {
	q, ok := tx.(scanner.Querier)
	if !ok {
		return nil, scanner.NotATx(tx, "a *sql.Tx")
	}
	return txWriter{s, q}, nil
}

func (s *store) Transact(ctx context.Context, f func(tx any) error) error {
	return scanner.Transact(ctx, s.db, nil, func(tx *sql.Tx) error { return f(tx) })
}

// A txWriter's statements name the scheduler's database, so its transaction need
// only be on the same server.
type txWriter struct {
	store *store
	tx    scanner.Querier
}

func (w txWriter) session() *session { return &session{conn: w.tx, expand: w.store.expand} }

func (w txWriter) Verify(ctx context.Context) error {
	place, err := placeOf(ctx, w.tx)
	if err != nil || w.store.home.Is(place) {
		return err
	}
	// Members of a cluster with several writers have the same tables.
	theirs, err := clusterOf(ctx, w.tx)
	if err != nil || theirs != "" && theirs == w.store.cluster {
		return err
	}
	return w.store.home.Check(ctx, place)
}

const serverPlace = "CONCAT_WS(' ', @@hostname, @@port, @@datadir)"

func placeOf(ctx context.Context, q scanner.Querier) (place string, err error) {
	err = scanner.QueryRow(ctx, q, "SELECT "+serverPlace+" LIMIT 1", nil, &place)
	return place, err
}

// clusterOf returns the name of a server's Galera cluster or replication group, or "".
func clusterOf(ctx context.Context, q scanner.Querier) (cluster string, err error) {
	var variable, value string
	for _, query := range []string{"SHOW STATUS LIKE 'wsrep_cluster_state_uuid'", "SHOW VARIABLES LIKE 'group_replication_group_name'"} {
		if err := scanner.Query(ctx, q, query, nil, []any{&variable, &value}, func() { cluster = cmp.Or(cluster, value) }); err != nil {
			return "", err
		}
	}
	return cluster, nil
}

func (w txWriter) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) ([]int, error) {
	ses := w.session()
	kept, err := put(ctx, ses, rows, mode)
	return kept, cmp.Or(err, ses.flush(ctx))
}

func (w txWriter) Delete(ctx context.Context, queue string, id []byte) (int64, error) {
	ses := w.session()
	leaseUntil, err := remove(ctx, ses, queue, id, "FOR UPDATE")
	return leaseUntil, cmp.Or(err, ses.flush(ctx))
}
