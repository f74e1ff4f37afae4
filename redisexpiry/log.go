package redisexpiry

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// go-redis has one logger for the process, and no way to ask what it is. It is
// set here, and never again, so that one which the application sets replaces it.
func init() { redis.SetLogger(&clientLog) }

var clientLog = logRouter{fallback: log.New(os.Stderr, "redis: ", log.LstdFlags|log.Lshortfile)}

// A logRouter gives go-redis's lines to the newest backend that is open. With
// none it prints them as go-redis would.
type logRouter struct {
	mu       sync.RWMutex
	routes   []*logRoute
	fallback *log.Logger
}

type logRoute struct{ logger *slog.Logger }

// routeClientLog sends go-redis's lines to a logger, until stop is called.
func routeClientLog(logger *slog.Logger) (stop func()) {
	route := &logRoute{logger}
	clientLog.mu.Lock()
	defer clientLog.mu.Unlock()
	clientLog.routes = append(clientLog.routes, route)
	return func() {
		clientLog.mu.Lock()
		defer clientLog.mu.Unlock()
		clientLog.routes = slices.DeleteFunc(clientLog.routes, func(r *logRoute) bool { return r == route })
	}
}

// Printf logs at Info, since tarry warns of the failures that touch its work.
func (r *logRouter) Printf(ctx context.Context, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.routes) == 0 {
		const callerDepth = 3
		_ = r.fallback.Output(callerDepth, line) // there is nowhere else to say so
		return
	}
	r.routes[len(r.routes)-1].logger.InfoContext(ctx, "tarry: go-redis says", "text", line)
}
