package faults_test

import (
	"context"
	"testing"

	"github.com/tarry-go/tarry/conformance/faults"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestRabbitMQ(t *testing.T) { strikeRabbitMQ(t, func(url string) string { return url }) }

func TestRabbitMQJournal(t *testing.T) { strikeRabbitMQ(t, withJournal) }

func strikeRabbitMQ(t *testing.T, configure func(url string) string) {
	t.Parallel()
	s := startServer(t, "rabbitmq")
	limit := func(bytes string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := s.command(ctx, s.vars["RABBITMQ_WRAPPER"], "rabbitmqctl", "set_disk_free_limit", bytes)
			return err
		}
	}
	p, url := proxy.Before(t, s.vars["RABBITMQ"])
	run(t, faults.Config{URL: configure(url), CountsCrashes: true, Faults: append(s.faults("rabbitmq", p),
		faults.Fault{Name: "disk full", Begin: limit("1000000GB"), End: limit("50MB"), Refuses: true})})
}
