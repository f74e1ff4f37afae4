package tarry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/memory"
	_ "github.com/tarry-go/tarry/polling/sqlite"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, err := tarry.Open(ctx, "memory://")
	if err != nil {
		panic(err)
	}
	defer s.Close()

	for _, order := range []string{"order-41", "order-42"} {
		if _, err := s.Schedule(ctx, tarry.Task{Queue: "close", ID: order, Delay: 50 * time.Millisecond}); err != nil {
			panic(err)
		}
	}
	if err := s.Cancel(ctx, "close", "order-41"); err != nil { // it was paid
		panic(err)
	}

	err = s.Run(ctx, "close", func(_ context.Context, d tarry.Delivery) error {
		fmt.Println("closing", d.ID)
		stop()
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output: closing order-42
}

func ExampleJSONHandler() {
	type order struct{ Number int }
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, err := tarry.Config{URL: "memory://", Concurrency: 4}.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer s.Close()

	task, err := tarry.WithJSON(tarry.Task{Queue: "close", Delay: 10 * time.Millisecond}, order{Number: 42})
	if err == nil {
		_, err = s.Schedule(ctx, task)
	}
	if err != nil {
		panic(err)
	}
	err = s.Run(ctx, "close", tarry.JSONHandler(func(_ context.Context, _ tarry.Delivery, o order) error {
		fmt.Println("closing order", o.Number)
		stop()
		return nil
	}))
	fmt.Println(err)
	// Output:
	// closing order 42
	// <nil>
}

func ExampleRevive() {
	ctx := context.Background()
	s, err := tarry.Open(ctx, "memory://", tarry.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		panic(err)
	}
	defer s.Close()
	if _, err := s.Schedule(ctx, tarry.Task{ID: "order-42"}); err != nil {
		panic(err)
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	err = s.Run(working, "", func(context.Context, tarry.Delivery) error {
		return tarry.Permanent(errors.New("card declined"))
	}, tarry.OnDead(func(context.Context, tarry.DeadTask) { stop() }))
	if err != nil {
		panic(err)
	}

	dead, _, err := tarry.ListDead(ctx, s, "", tarry.Page{})
	if err != nil {
		panic(err)
	}
	fmt.Println(dead[0].ID, "died of:", dead[0].Reason)
	if err := tarry.Revive(ctx, s, dead...); err != nil {
		panic(err)
	}
	stats, err := tarry.Stats(ctx, s, "")
	fmt.Println(stats.Pending, "pending,", stats.Dead, "dead", err)
	// Output:
	// order-42 died of: card declined
	// 1 pending, 0 dead <nil>
}

// A series is one task that repeats until it is cancelled.
func ExampleTask_series() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, err := tarry.Open(ctx, "memory://")
	if err != nil {
		panic(err)
	}
	defer s.Close()

	for range 3 { // each replica declares it as it starts, and there is still only one
		// Every night would be "CRON_TZ=Europe/Berlin 0 2 * * *".
		if _, err := s.Schedule(ctx, tarry.Task{Queue: "report", ID: "sales", Repeat: "@every 20ms"}); err != nil {
			panic(err)
		}
	}
	stats, err := tarry.Stats(ctx, s, "report")
	fmt.Println(stats.Pending, "pending", err)

	reports := 0 // occurrences never overlap
	err = s.Run(ctx, "report", func(_ context.Context, d tarry.Delivery) error {
		reports++
		fmt.Println(d.ID, "report", reports) // d.FirstAt tells which occurrence it is
		if reports == 3 {
			stop()
		}
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// 1 pending <nil>
	// sales report 1
	// sales report 2
	// sales report 3
}

func ExampleRunAll() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, err := tarry.Open(ctx, "memory://")
	if err != nil {
		panic(err)
	}
	defer s.Close()
	if _, err := s.Schedule(ctx, tarry.Task{Queue: "remind", ID: "order-42"}); err != nil {
		panic(err)
	}

	remind := func(ctx context.Context, d tarry.Delivery) error {
		fmt.Println("reminding", d.ID)
		_, err := s.Schedule(ctx, tarry.Task{Queue: "close", ID: d.ID, Delay: 10 * time.Millisecond})
		return err
	}
	closeOrder := func(_ context.Context, d tarry.Delivery) error {
		fmt.Println("closing", d.ID)
		stop() // as SIGTERM would: both queues drain
		return nil
	}
	err = tarry.RunAll(ctx, s,
		tarry.Handle("remind", remind, tarry.RateLimit(10, time.Second)),
		tarry.Handle("close", closeOrder, tarry.Concurrency(4)),
	)
	fmt.Println(err)
	// Output:
	// reminding order-42
	// closing order-42
	// <nil>
}

// Code that takes a Producer is given that of InTx in production, and a scheduler on
// memory:// in its unit tests.
func ExampleInTx_unitTest() {
	awaitPayment := func(ctx context.Context, p tarry.Producer, order string, placed time.Time) error {
		_, err := p.ScheduleBatch(ctx, []tarry.Task{
			{Queue: "remind", ID: order, At: placed.Add(20 * time.Minute)},
			{Queue: "close", ID: order, At: placed.Add(30 * time.Minute)},
		})
		return err
	}

	ctx, placed := context.Background(), time.Now()
	s, err := tarry.Open(ctx, "memory://")
	if err != nil {
		panic(err)
	}
	defer s.Close()
	if err := awaitPayment(ctx, s, "order-42", placed); err != nil {
		panic(err)
	}
	for _, queue := range []string{"remind", "close"} {
		task, err := tarry.Get(ctx, s, queue, "order-42")
		fmt.Println(queue, "after", task.At.Sub(placed), err)
	}
	// Output:
	// remind after 20m0s <nil>
	// close after 30m0s <nil>
}

// To test the commit and the rollback too, use a SQLite file in a temporary directory. It
// needs no server and no cgo.
func ExampleInTx() {
	placeOrder := func(ctx context.Context, db *sql.DB, s tarry.Scheduler, order string, items int) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after a commit
		p, err := tarry.InTx(s, tx)
		if err != nil {
			return err
		}
		if _, err := p.Schedule(ctx, tarry.Task{Queue: "close", ID: order, Delay: 30 * time.Minute}); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?)`, order, items); err != nil {
			return err
		}
		return tx.Commit()
	}

	dir, err := os.MkdirTemp("", "shop") // in a test, t.TempDir()
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "shop.db")
	s, err := tarry.Open(ctx, "sqlite:"+path) // import _ "github.com/tarry-go/tarry/polling/sqlite"
	if err != nil {
		panic(err)
	}
	defer s.Close()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_txlock=immediate")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `CREATE TABLE orders (id TEXT PRIMARY KEY, items INTEGER CHECK (items > 0))`); err != nil {
		panic(err)
	}

	for items, order := range []string{"empty-order", "order-42"} {
		placeErr := placeOrder(ctx, db, s, order, items)
		_, getErr := tarry.Get(ctx, s, "close", order)
		fmt.Printf("%s: placed %t, has a task %t\n", order, placeErr == nil, getErr == nil)
	}
	// Output:
	// empty-order: placed false, has a task false
	// order-42: placed true, has a task true
}
