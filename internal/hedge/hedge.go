// Package hedge asks a cluster's hosts for what any of them can give, so that one
// which hangs costs only its head start.
package hedge

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A Verdict says what an answer is worth.
type Verdict int

const (
	// Failed leaves it to the other hosts.
	Failed Verdict = iota
	// Doubtful stands unless another host has a final answer within its head start.
	Doubtful
	// Final ends the race.
	Final
)

// A Race asks one host after another, without waiting long for any.
type Race[T any] struct {
	// Ask must return when its context ends.
	Ask func(ctx context.Context, host string) (T, error)
	// HeadStart is how long a host has before the next is asked beside it.
	HeadStart func(host string) time.Duration
	// Judge, if nil, calls a success final and an error failed.
	Judge func(T, error) Verdict
	// Discard, if set, is given each success that comes after the race has ended.
	Discard func(T)
}

// An Answer is one host's, or has the errors of all.
type Answer[T any] struct {
	Value   T
	Err     error
	Verdict Verdict
	Host    string
	// Silent are the hosts that had their head start, and have not answered.
	Silent []string
}

// Run asks the hosts in order. There must be at least one.
func (r Race[T]) Run(ctx context.Context, hosts []string) Answer[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, ended := make(chan Answer[T]), make(chan struct{})
	defer close(ended)

	var (
		waiting  []string
		latest   string
		doubtful *Answer[T]
		errs     []error
	)
	for len(hosts)+len(waiting) > 0 {
		var next <-chan time.Time
		if len(hosts) > 0 {
			latest, hosts, waiting = hosts[0], hosts[1:], append(waiting, hosts[0])
			go r.ask(ctx, latest, answers, ended)
		}
		if len(hosts) > 0 || doubtful != nil {
			next = time.After(r.HeadStart(latest))
		}
		select {
		case a := <-answers:
			i := slices.Index(waiting, a.Host)
			switch a.Verdict {
			case Final:
				a.Silent = waiting[:i]
				return a
			case Doubtful:
				doubtful = &a
			case Failed:
				errs = append(errs, a.Err)
			}
			waiting = slices.Delete(waiting, i, i+1)
		case <-next:
			if len(hosts) == 0 {
				doubtful.Silent = waiting
				return *doubtful
			}
		}
	}
	if doubtful != nil {
		return *doubtful
	}
	return Answer[T]{Err: errors.Join(errs...)}
}

func (r Race[T]) ask(ctx context.Context, host string, answers chan<- Answer[T], ended <-chan struct{}) {
	a := Answer[T]{Host: host}
	a.Value, a.Err = r.Ask(ctx, host)
	if r.Judge != nil {
		a.Verdict = r.Judge(a.Value, a.Err)
	} else if a.Err == nil {
		a.Verdict = Final
	}
	select {
	case answers <- a:
	case <-ended:
		if a.Err == nil && r.Discard != nil {
			r.Discard(a.Value)
		}
	}
}
