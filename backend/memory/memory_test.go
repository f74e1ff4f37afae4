package memory_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { conformance.Test(t, conformance.FromURL("memory://")) }

func TestDelaysPassAtOnceUnderSynctest(t *testing.T) {
	for _, delay := range []time.Duration{30 * time.Minute, 10 * 365 * 24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s, err := tarry.Open(t.Context(), "memory://")
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			start := time.Now()
			if _, err := s.Schedule(t.Context(), tarry.Task{Delay: delay}); err != nil {
				t.Fatal(err)
			}
			ctx, stop := context.WithCancel(t.Context())
			err = s.Run(ctx, "", func(context.Context, tarry.Delivery) error {
				stop()
				return nil
			})
			if took := time.Since(start); err != nil || took != delay {
				t.Errorf("Run returned %v after %v, want nil after %v", err, took, delay)
			}
		})
	}
}
