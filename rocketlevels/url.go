package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/input"
)

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"rocketmq"},
		Params:  []string{"journal", "levels", "precise", "timers", "retention", "tls_unverified"},
		Open:    open,
	})
}

func open(ctx context.Context, src backend.Source) (backend.Backend, error) {
	cluster, err := dsn.ParseCluster(src.URL, "9876")
	if err != nil {
		if strings.Contains(err.Error(), `"tls`) {
			err = fmt.Errorf("%w; certificates are not verified, so TLS is tls_unverified=true", err)
		}
		return nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	c := Config{Config: src.Config, NameServers: cluster.Hosts, AccessKey: cluster.User, SecretKey: cluster.Password}
	var errs [6]error
	c.Levels, errs[0] = parseLevels(src.Params["levels"])
	c.Precise, errs[1] = src.Params.Bool("precise")
	c.Timers, errs[2] = src.Params.Bool("timers")
	c.Retention, errs[3] = src.Params.Duration("retention")
	c.TLSUnverified, errs[4] = src.Params.Bool("tls_unverified")
	c.Journal, errs[5] = src.Params.Bool("journal")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return New(ctx, c)
}

// parseLevels takes the broker's own spelling, with spaces, or commas.
func parseLevels(text string) (levels []time.Duration, err error) {
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		level, err := input.ParseDuration(field)
		if err != nil {
			return nil, fmt.Errorf("%w levels: %w", backend.ErrInvalid, err)
		}
		levels = append(levels, level)
	}
	return levels, nil
}
