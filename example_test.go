package tarry_test

import (
	"context"
	"fmt"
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
