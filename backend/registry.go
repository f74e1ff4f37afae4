package backend

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tarry-go/tarry/internal/dsn"
)

// A Driver opens backends from URLs.
type Driver struct {
	// Schemes are the URL schemes that the driver serves, in lower case.
	Schemes []string
	// Params names the driver's own URL parameters. They are taken out of the
	// URL, as namespace and lease are, and near misses of them are refused.
	Params []string
	// Open connects, and fails if the configuration or credentials are wrong.
	// ctx bounds the call, not the Backend.
	Open func(ctx context.Context, src Source) (Backend, error)
}

// A Source is a URL taken apart for a Driver.
type Source struct {
	// Config is resolved: it is valid and has its defaults.
	Config
	// URL is what is left for the driver's client. It may hold a password.
	URL string
	// Params holds those of Driver.Params that the URL sets.
	Params Params
}

// packages lets the error for a forgotten import name it.
var packages = map[string]string{
	"memory":     "backend/memory",
	"sqlite":     "polling/sqlite",
	"postgres":   "polling/postgres",
	"postgresql": "polling/postgres",
	"mysql":      "polling/mysql",
	"redis":      "redisexpiry",
	"amqp":       "rabbitdlx",
	"amqps":      "rabbitdlx",
	"rocketmq":   "rocketlevels",
	"kafka":      "kafkawheel",
	"rediss":     "redisexpiry",
}

var registry = struct {
	sync.RWMutex
	drivers map[string]Driver
}{drivers: map[string]Driver{}}

// Register makes a driver's schemes known to Open. Drivers call it from init.
// It panics if a scheme is taken.
func Register(d Driver) {
	registry.Lock()
	defer registry.Unlock()
	for _, scheme := range d.Schemes {
		if _, taken := registry.drivers[scheme]; taken {
			panic("tarry: two drivers for the scheme " + scheme)
		}
		registry.drivers[scheme] = d
	}
}

// Open opens the backend that a URL names. Fields that are set in override
// take the place of the URL's. No error shows the URL's password.
func Open(ctx context.Context, url string, override Config) (Backend, error) {
	u, err := dsn.Parse(url)
	if err != nil {
		return nil, fmt.Errorf("%w URL: %w", ErrInvalid, err)
	}
	driver, err := lookup(u.Scheme)
	if err != nil {
		return nil, err
	}
	src, err := source(u, driver.Params, override)
	if err != nil {
		return nil, u.Scrub(err)
	}
	b, err := driver.Open(ctx, src)
	return b, u.Scrub(err)
}

func source(u dsn.URL, driverParams []string, override Config) (Source, error) {
	rest, values, err := u.Take(append([]string{"namespace", "lease"}, driverParams...))
	if err != nil {
		return Source{}, fmt.Errorf("%w URL: %w", ErrInvalid, err)
	}
	params := Params(values)
	lease, err := params.Duration("lease")
	if err != nil {
		return Source{}, err
	}
	override.Namespace = cmp.Or(override.Namespace, params["namespace"])
	override.Lease = cmp.Or(override.Lease, lease)
	delete(params, "namespace")
	delete(params, "lease")
	config, err := override.Resolve()
	return Source{Config: config, URL: rest, Params: params}, err
}

func lookup(scheme string) (Driver, error) {
	registry.RLock()
	defer registry.RUnlock()
	if driver, ok := registry.drivers[scheme]; ok {
		return driver, nil
	}
	const module = "github.com/tarry-go/tarry/"
	known := slices.AppendSeq(slices.Collect(maps.Keys(packages)), maps.Keys(registry.drivers))
	slices.Sort(known)
	list := strings.Join(slices.Compact(known), ", ")
	if pkg, ok := packages[scheme]; ok {
		return Driver{}, fmt.Errorf("%w URL: the scheme %q needs import _ %q (known schemes: %s)",
			ErrInvalid, scheme, module+pkg, list)
	}
	return Driver{}, fmt.Errorf("%w URL: unknown scheme %q (known schemes: %s; import _ %q brings them all)",
		ErrInvalid, scheme, list, module+"backend/all")
}
