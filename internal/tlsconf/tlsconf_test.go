package tlsconf

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/backend"
)

func TestAFilePastTheLimitIsRefusedByName(t *testing.T) {
	small, large := filepath.Join(t.TempDir(), "small.pem"), filepath.Join(t.TempDir(), "large.pem")
	if err := errors.Join(os.WriteFile(small, nil, 0o600), os.WriteFile(large, make([]byte, 5<<20), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, params := range []backend.Params{{"tls_ca": large}, {"tls_cert": large}, {"tls_cert": small, "tls_key": large}} {
		if err := Load(&tls.Config{}, params); !errors.Is(err, backend.ErrInvalid) || !strings.Contains(err.Error(), "limit of 4096 KiB") {
			t.Errorf("%v: got %v, want an ErrInvalid that names the limit", params, err)
		}
	}
}
