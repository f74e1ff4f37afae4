package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web"
)

const (
	mailQueue = "example.mail"
	// backlog is how many orders there are at the start, so that there is something to see.
	backlog = 150
)

// serve trades until ctx ends. What happens shows on the dashboard, and not in a log.
func serve(ctx context.Context, backendURL, address string, out io.Writer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; -listen takes another address", err)
	}
	defer listener.Close()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return errors.New("this shop has no login, so -listen must be on loopback")
	}
	online := func(ctx context.Context, d *day) error {
		// A real shop would put its login around the handler.
		dashboard := web.New(d.shop.scheduler, web.Config{Hosts: []string{"localhost"}})
		defer dashboard.Close()
		mux := http.NewServeMux()
		mux.Handle("/admin/tarry/", http.StripPrefix("/admin/tarry", dashboard))
		mux.Handle("/{$}", http.RedirectHandler("/admin/tarry/", http.StatusFound))
		server := &http.Server{Handler: mux, ReadTimeout: time.Minute}

		group, groupCtx := errgroup.WithContext(ctx)
		context.AfterFunc(groupCtx, func() { _ = server.Close() })
		group.Go(func() error { return server.Serve(listener) })
		group.Go(func() error { return d.shop.scheduler.Run(groupCtx, mailQueue, sendMail, tarry.MaxAttempts(4)) })
		group.Go(func() error { return d.tradeForEver(groupCtx) })
		fmt.Fprintf(out, "The shop is open until Ctrl-C. Its dashboard is at http://%v/admin/tarry/\n", listener.Addr())
		if err := group.Wait(); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return openFor(ctx, online, backendURL, io.Discard, tarry.Logger(slog.New(slog.DiscardHandler)))
}

// tradeForEver places an order every second, and a third of them are paid.
func (d *day) tradeForEver(ctx context.Context) error {
	windows := []time.Duration{time.Minute, time.Minute, 10 * time.Minute, 30 * time.Minute, 48 * time.Hour}
	first := 10_000 + rand.N(80_000)
	for n := 0; ctx.Err() == nil; n++ {
		id := fmt.Sprint("order-", first+n)
		err := d.shop.place(ctx, id, windows[n%len(windows)])
		if err == nil && n%3 == 0 {
			_, err = d.shop.pay(ctx, id)
		}
		if err == nil {
			err = d.confirm(ctx, id, n)
		}
		if err != nil {
			return err
		}
		if n >= backlog {
			time.Sleep(time.Second)
		}
	}
	return nil
}

type mail struct {
	To    string `json:"to"`
	Order string `json:"order"`
}

func (d *day) confirm(ctx context.Context, id string, n int) error {
	to := fmt.Sprintf("customer%d@example.com", n)
	switch {
	case n%11 == 0:
		to = "full@example.org"
	case n%17 == 0:
		to = "nobody@example.net"
	}
	task, err := tarry.WithJSON(tarry.Task{Queue: mailQueue, ID: id, Headers: map[string]string{"language": "en"}}, mail{To: to, Order: id})
	if err == nil {
		_, err = d.shop.scheduler.Schedule(ctx, task)
	}
	return err
}

// sendMail only pretends to. It is slow, and fails for some customers.
var sendMail = tarry.JSONHandler(func(_ context.Context, _ tarry.Delivery, m mail) error {
	time.Sleep(time.Second + rand.N(time.Second))
	switch m.To {
	case "full@example.org":
		return errors.New("452 the mailbox is full")
	case "nobody@example.net":
		return tarry.Permanent(errors.New("550 no such user"))
	}
	return nil
})
