package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/tarry-go/tarry/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Test(t, conformance.FromURL("sqlite:"+filepath.Join(t.TempDir(), "tasks.db")))
}
