package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestOnlyLoopbackIsServedWithoutAToken(t *testing.T) {
	for text, isLoopback := range map[string]bool{
		"8080": true, "localhost:8080": true, "127.0.0.2:1": true, "[::1]:8080": true,
		":8080": false, "0.0.0.0:8080": false, "[::]:8080": false, "192.0.2.1:8080": false,
	} {
		_, _, without := listenAddress(text, false)
		_, _, with := listenAddress(text, true)
		if with != nil || (without == nil) != isLoopback {
			t.Errorf("%s: got %v with a token, and %v without", text, with, without)
		}
	}
}

func TestServeRefusesBadFlagsBeforeItCreatesAnything(t *testing.T) {
	t.Setenv("TARRY_TOKEN", " \n")
	dir := t.TempDir()
	t.Setenv("TARRY_URL", "sqlite:"+filepath.Join(dir, "tasks.db"))
	expect(t, exitUsage, "set, but empty", "serve", "--listen", "0", "--read-only")
	tarrytest.Must(t, os.Unsetenv("TARRY_TOKEN"))
	expect(t, exitUsage, "set TARRY_TOKEN", "serve", "--listen", "192.0.2.1:0")
	expect(t, exitUsage, "a name alone", "serve", "--listen", "0", "--host", "https://tarry.internal")
	expect(t, exitState, "no such database", "serve", "--listen", "0", "--read-only")
	if got := expect(t, exitUsage, "HOST:PORT", "serve", "--listen", "redis://:hunter2@localhost"); strings.Contains(got.stderr, "hunter2") {
		t.Errorf("the error has the password: %s", got.stderr)
	}
	if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
		t.Errorf("%v was created (%v)", files, err)
	}
}
