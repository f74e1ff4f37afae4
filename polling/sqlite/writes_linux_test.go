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
		woken := make(chan struct{}, 1)
		go func() {
			await()
			woken <- struct{}{}
		}()
		time.Sleep(100 * time.Millisecond)
		if len(woken) > 0 {
			t.Errorf("it woke before %s", name)
		}
		wake(cancel)
		tarrytest.Eventually(t, name+" to wake it", func() bool { return len(woken) > 0 })
		stop()
		cancel()
	}
	await, stop := watchWrites(t.Context(), path+"-missing")
	defer stop()
	await() // so its caller polls
}
