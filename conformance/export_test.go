package conformance

import (
	"context"
	"slices"

	"github.com/tarry-go/tarry/backend"
)

// RunCase runs one case, on a backend that leaves nothing to clean up.
func RunCase(ctx context.Context, name string, open Factory) CaseResult {
	b, err := open(ctx, backend.Config{})
	if err != nil {
		panic(err)
	}
	defer b.Close()
	s := &suite{factory: open, info: b.Info()}
	return s.run(ctx, cases[slices.IndexFunc(cases, func(c testCase) bool { return c.name == name })])
}
