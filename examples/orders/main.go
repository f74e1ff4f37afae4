// Orders is a small shop that reminds customers to pay, closes unpaid orders on
// time, and writes a nightly report. It needs no set-up:
//
//	go run ./examples/orders
//
// With -serve, it stays open and shows its queues on tarry's dashboard.
//
// With -url, the same code runs on any backend. RabbitMQ and RocketMQ cancel,
// replace and repeat only with their journal:
//
//	go run ./examples/orders -url 'amqp://localhost?journal=true'
//
// That costs each call one more write. Without it the shop is still right, but it
// has no report, and the tasks of paid and extended orders run and find nothing to do.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
)

const (
	orders        = 12
	paymentWindow = 4 * time.Second // a real shop would allow 30 minutes
	reportRule    = "*/2 * * * * *" // and would report at "CRON_TZ=Europe/Berlin 0 2 * * *"
)

func main() {
	backendURL := flag.String("url", "", "the backend's `URL` (default: SQLite in a temporary directory)")
	online := flag.Bool("serve", false, "trade until Ctrl-C, and serve a dashboard")
	address := flag.String("listen", "localhost:8080", "the dashboard's `address`, on loopback")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *online {
		err = serve(ctx, *backendURL, *address, os.Stdout)
	} else {
		err = run(ctx, *backendURL, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backendURL string, out io.Writer) error {
	return openFor(ctx, func(ctx context.Context, d *day) error { return d.trade(ctx) }, backendURL, out)
}

// openFor keeps the shop and its workers going until trade returns.
func openFor(ctx context.Context, trade func(context.Context, *day) error, backendURL string, out io.Writer, opts ...tarry.Option) error {
	if backendURL == "" {
		dir, err := os.MkdirTemp("", "tarry-orders")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		backendURL = "sqlite:" + url.PathEscape(filepath.Join(dir, "tasks.db"))
	}
	scheduler, err := tarry.Open(ctx, backendURL, opts...)
	if err != nil {
		return err
	}
	defer scheduler.Close()
	if !scheduler.Capabilities().Cancel {
		fmt.Fprintln(out, "This backend cannot cancel. On RabbitMQ or RocketMQ, add journal=true to the URL.")
	}
	shop, err := openShop(ctx, scheduler)
	if err != nil {
		return err
	}
	defer shop.db.Close()

	// Every replica can declare the series as it starts, and there is still only one.
	_, err = scheduler.Schedule(ctx, tarry.Task{Queue: reportQueue, ID: reportID, Repeat: reportRule})
	if errors.Is(err, tarry.ErrUnsupported) {
		fmt.Fprintln(out, "There will be no nightly report:", err)
	} else if err != nil {
		return err
	}

	d := &day{shop: shop, start: time.Now(), log: log.New(out, "", 0)}
	ctx, closeShop := context.WithCancel(ctx)
	worker := make(chan error)
	go func() {
		err := tarry.RunAll(ctx, scheduler,
			tarry.Handle(remindQueue, d.remind),
			tarry.Handle(closeQueue, d.closeOrder),
			tarry.Handle(reportQueue, d.report),
		)
		closeShop()
		worker <- err
	}()
	err = trade(ctx, d)
	closeShop()
	return errors.Join(<-worker, err)
}

// A day plays the shop's customers, and tells what happens.
type day struct {
	shop  *shop
	start time.Time
	log   *log.Logger
}

func (d *day) tell(id, what string) {
	d.log.Printf("%6.3fs  %s  %s", time.Since(d.start).Seconds(), id, what)
}

func (d *day) remind(ctx context.Context, task tarry.Delivery) error {
	reminded, err := d.shop.remindIfUnpaid(ctx, task.ID)
	if reminded {
		d.tell(task.ID, "reminded to pay")
	}
	return err
}

func (d *day) report(ctx context.Context, task tarry.Delivery) error {
	paid, closed, err := d.shop.count(ctx)
	if err == nil {
		d.tell("report", fmt.Sprintf("for %s: %d paid and %d closed so far", task.FirstAt.Local().Format(time.TimeOnly), paid, closed))
	}
	return err
}

func (d *day) closeOrder(ctx context.Context, task tarry.Delivery) error {
	late := time.Since(task.At)
	closed, err := d.shop.closeIfDue(ctx, task.ID)
	if closed {
		d.tell(task.ID, fmt.Sprintf("closed, %.2f ms late", late.Seconds()*1000))
	} else if err == nil {
		d.tell(task.ID, "needs no closing: paid or extended")
	}
	return err
}

// trade places the orders. Then a third are paid, a third are extended, and
// the rest are forgotten.
func (d *day) trade(ctx context.Context) error {
	ids := make([]string, orders)
	batch := rand.Text()[:4] // runs that share a server keep their orders apart
	for i := range ids {
		ids[i] = fmt.Sprintf("order-%s-%02d", batch, i+1)
		if err := d.shop.place(ctx, ids[i], paymentWindow); err != nil {
			return err
		}
		d.tell(ids[i], "placed, to be paid within "+paymentWindow.String())
		time.Sleep(70 * time.Millisecond)
	}
	for i := 0; i < orders; i += 3 {
		paid, payErr := d.shop.pay(ctx, ids[i])
		extended, extendErr := d.shop.extend(ctx, ids[i+1], paymentWindow)
		if err := errors.Join(payErr, extendErr); err != nil {
			return err
		}
		if paid {
			d.tell(ids[i], "paid")
		}
		if extended {
			d.tell(ids[i+1], "extended: the window starts again")
		}
		time.Sleep(200 * time.Millisecond)
	}
	return d.sumUp(ctx)
}

func (d *day) sumUp(ctx context.Context) error {
	for {
		paid, closed, err := d.shop.count(ctx)
		if err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
		if paid+closed == orders {
			d.log.Printf("\n%d orders: %d paid, %d closed.", orders, paid, closed)
			return d.shop.cancel(ctx, reportQueue, reportID) // a real shop would leave it to go on
		}
	}
}
