package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/internal/dsn"
)

// Throwaway returns a name for something that a System makes and deletes.
func Throwaway() string { return "bench_" + strings.ToLower(rand.Text()[:10]) }

// Tarry is the backend that a URL names, at its defaults but for Concurrency.
// Each System has a namespace of its own.
func Tarry(url string) Subject {
	u, _ := dsn.Parse(url) // Open reports what is wrong with it
	s := Subject{Name: "tarry, " + u.Scheme}
	s.Open = func(ctx context.Context, concurrency int) (System, error) {
		system, err := openTarry(ctx, url, concurrency)
		if err == nil && system.scheduler.Capabilities().Cancel {
			return cancellingTarry{system}, nil
		}
		return system, err
	}
	s.Describe = func(ctx context.Context, row *Row) error {
		row.URL = u.Redacted()
		return describeTarry(ctx, url, row)
	}
	if options, err := redis.ParseURL(url); err == nil {
		s.ServerMemory = RedisMemory(options)
	}
	return s
}

// RedisMemory is a Subject.ServerMemory.
func RedisMemory(options *redis.Options) func(context.Context) (float64, error) {
	return func(ctx context.Context) (float64, error) {
		client := redis.NewClient(options)
		defer client.Close()
		info := client.InfoMap(ctx, "memory")
		if info.Err() != nil {
			return 0, info.Err()
		}
		return strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
	}
}

func describeTarry(ctx context.Context, url string, row *Row) error {
	report, err := conformance.Run(ctx, conformance.FromURL(url), conformance.Options{Load: conformance.Load{Tasks: 100, From: time.Second, To: time.Second}})
	if err != nil {
		return err
	}
	row.Conformance = &report
	system, err := openTarry(ctx, url, 0)
	if err != nil {
		return err
	}
	if examiner, ok := backend.Optional[doctor.Examiner](system.backend); ok {
		findings, _ := examiner.Examine(ctx, nil) // the version is all that is wanted
		if i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Check == "version" && f.Status != doctor.Unknown }); i >= 0 {
			row.Server = findings[i].Found
		}
	}
	if !report.Passed() {
		err = errors.New("the backend failed the suite; run tarry conform")
	}
	return errors.Join(err, system.Close())
}

type tarrySystem struct {
	backend     backend.Backend
	scheduler   tarry.Scheduler
	concurrency int
}

type cancellingTarry struct{ *tarrySystem }

func openTarry(ctx context.Context, url string, concurrency int) (*tarrySystem, error) {
	quiet := slog.New(slog.DiscardHandler)
	b, err := backend.Open(ctx, url, backend.Config{Namespace: Throwaway(), Logger: quiet})
	if err != nil {
		return nil, err
	}
	s, err := tarry.New(b, tarry.Logger(quiet))
	return &tarrySystem{backend: b, scheduler: s, concurrency: concurrency}, err
}

func (s *tarrySystem) Schedule(ctx context.Context, tasks ...Task) error {
	converted := make([]tarry.Task, len(tasks))
	for i, t := range tasks {
		converted[i] = tarry.Task{ID: t.ID, At: t.At, Payload: t.Payload}
	}
	var err error
	if len(tasks) == 1 {
		_, err = s.scheduler.Schedule(ctx, converted[0])
	} else {
		_, err = s.scheduler.ScheduleBatch(ctx, converted)
	}
	return err
}

func (s cancellingTarry) Cancel(ctx context.Context, id string) error {
	return s.scheduler.Cancel(ctx, "", id)
}

func (s *tarrySystem) Work(ctx context.Context, started func(string)) error {
	return s.scheduler.Run(ctx, "", func(_ context.Context, d tarry.Delivery) error {
		started(d.ID)
		return nil
	}, tarry.Concurrency(s.concurrency))
}

func (s *tarrySystem) Close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if dropper, ok := backend.Optional[backend.Dropper](s.backend); ok {
		if err = dropper.Drop(ctx); err != nil {
			err = fmt.Errorf("remove the namespace: %w", err)
		}
	}
	return errors.Join(err, s.scheduler.Close())
}
