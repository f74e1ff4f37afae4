package tarry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/memory"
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
