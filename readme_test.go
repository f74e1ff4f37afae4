package tarry_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/internal/tarrytest"
)

func TestTheReadmeProgramCompiles(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	tarrytest.Must(t, err)
	_, rest, _ := strings.Cut(string(readme), "```go\n")
	program, _, _ := strings.Cut(rest, "```")
	path := filepath.Join(t.TempDir(), "main.go")
	tarrytest.Must(t, os.WriteFile(path, []byte(program), 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "vet", path).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
