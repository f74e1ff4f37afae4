package scanner

import (
	"context"

	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient.
func (b *Backend) Examine(ctx context.Context, _ []string) ([]doctor.Finding, error) {
	findings, err := b.store.Examine(ctx)
	return findings, b.describe("examine the database", err)
}
