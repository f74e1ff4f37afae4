package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/web"
)

const serveHelp = `Serve a dashboard, and an HTTP API for producers in any language. It runs no tasks.

With TARRY_TOKEN set, all but /healthz needs that token: as a bearer token, or in a
browser as the password of a login with any name. An address other than loopback is
refused without one. There is no TLS, so put a proxy in front on a network that you
do not trust.

SIGTERM or Ctrl-C stops it once the requests under way have been answered.`

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second // for the body too
	answerTimeout  = 3 * time.Minute  // has room for the largest batch
	idleTimeout    = 2 * time.Minute  // longer than a load balancer's, so that it is the one to close
	drainTimeout   = 25 * time.Second // as a worker's Grace
)

func (a *app) serveCommand() *cobra.Command {
	var listen string
	var c web.Config
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Serve a dashboard and an HTTP API",
		Long:    serveHelp,
		Example: "  tarry serve\n  TARRY_TOKEN=$(cat token) tarry serve --listen :8080 --host tarry.internal",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := completeGuards(&c); err != nil {
				return err
			}
			address, host, err := listenAddress(listen, c.Token != "")
			if err != nil {
				return err
			}
			c.Hosts = append(c.Hosts, cmp.Or(host, "localhost"))
			serve := func(_ backend.Backend, s tarry.Scheduler) error { return a.serve(ctx, address, s, c) }
			if c.ReadOnly {
				return a.useExisting(ctx, canCount, "", serve)
			}
			return a.useCreating(ctx, serve)
		},
	}
	a.addBackendFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&listen, "listen", "l", "localhost:8080", "the `ADDRESS` to listen on; a port alone is on loopback")
	flags.StringSliceVar(&c.Hosts, "host", nil, "the other `NAME`s by which clients reach it")
	flags.StringSliceVar(&c.Origins, "origin", nil, "the `URL`s of proxies that have no TLS and change the Host header")
	flags.BoolVar(&c.ReadOnly, "read-only", false, "refuse every change")
	flags.BoolVar(&c.HidePayloads, "hide-payloads", false, "show no task's payload, and no value of its headers")
	return cmd
}

// completeGuards checks what the flags have set, and adds the token.
func completeGuards(c *web.Config) error {
	token, isSet := os.LookupEnv("TARRY_TOKEN")
	c.Token = strings.TrimSpace(token) // a secret's file often ends with a line feed
	switch {
	case isSet && c.Token == "":
		return usageError("TARRY_TOKEN: it is set, but empty; unset it to serve with no login")
	case slices.ContainsFunc(c.Hosts, func(host string) bool { return strings.ContainsAny(host, "/*@ ") }):
		return usageError("--host: give a name alone, such as tarry.internal")
	case slices.ContainsFunc(c.Origins, func(origin string) bool { return !strings.Contains(origin, "://") }):
		return usageError("--origin: give it with its scheme, such as http://tarry.internal:8000")
	}
	return nil
}

// listenAddress resolves a name once, so that what is checked is what is listened on.
func listenAddress(text string, hasToken bool) (address *net.TCPAddr, host string, err error) {
	if _, err := strconv.Atoi(text); err == nil {
		text = "localhost:" + text
	}
	if host, _, err = net.SplitHostPort(text); err != nil || strings.ContainsAny(text, "/@") { // it may be a URL, with a password
		return nil, "", usageError("--listen: write it as HOST:PORT, such as localhost:8080")
	}
	if address, err = net.ResolveTCPAddr("tcp", text); err != nil {
		return nil, "", usageError("--listen: %v", err)
	}
	if !address.IP.IsLoopback() && !hasToken {
		return nil, "", usageError("--listen: %s is not loopback, so anyone who reached it could change tasks; set TARRY_TOKEN", text)
	}
	return address, host, nil
}

func (a *app) serve(ctx context.Context, address *net.TCPAddr, s tarry.Scheduler, c web.Config) error {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; --listen takes another address", err)
	}
	handler := web.New(s, c)
	defer func() {
		if err := handler.Close(); err != nil {
			a.logger().Warn("tarry: a job is unfinished", "error", err)
		}
	}()
	shown := *listener.Addr().(*net.TCPAddr)
	if shown.IP.IsUnspecified() {
		shown.IP = net.IPv4(127, 0, 0, 1)
	}
	fmt.Fprintf(a.stderr, "Listening on %v. The dashboard is at http://%v/\n", listener.Addr(), &shown)
	return a.serveUntilDone(ctx, listener, handler)
}

func (a *app) serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      answerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(a.logger().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); err != nil {
		return errors.Join(fmt.Errorf("some requests were still unanswered after %v", drainTimeout), server.Close())
	}
	return nil
}
