package sqlite

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestAWatcherSleepsOnlyWhileItsFileIsQuiet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tasks.db-wal")
	write := func() { tarrytest.Must(t, os.WriteFile(path, []byte("frame"), 0o600)) }
	for name, wake := range map[string]func(cancel func()){
		"a write":          func(func()) { write() },
		"the file's going": func(func()) { tarrytest.Must(t, os.Remove(path)) },
		"the end of ctx":   func(cancel func()) { cancel() },
	} {
		write()
		ctx, cancel := context.WithCancel(t.Context())
		await, stop := watchWrites(ctx, path)
		if await(50 * time.Millisecond) {
			t.Errorf("it woke before %s", name)
		}
		wake(cancel)
		if !await(tarrytest.Patience) {
			t.Errorf("%s did not wake it", name)
		}
		stop()
		cancel()
	}
	await, stop := watchWrites(t.Context(), path+"-missing")
	defer stop()
	if !await(tarrytest.Patience) {
		t.Error("it slept on a file that it cannot watch")
	}
}
