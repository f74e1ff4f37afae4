package switching

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// The shop's handlers check nothing, so any task that should not have run shows.
func TestAShopGetsTheSameResultsOnEveryBackend(t *testing.T) {
	const window = 10 * time.Second // long enough to make every call on a busy machine
	each(t, func(t *testing.T, backend, _ string) {
		url := namespace(t, backend)
		shop := tarrytest.Open(t, url, tarry.Require(tarry.Capabilities{Durable: true, Cancel: true, Replace: true}))
		var mu sync.Mutex
		var done []string
		worker := tarrytest.Work(t, tarrytest.Open(t, url), "", func(_ context.Context, d tarry.Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			if d.Payload != nil {
				done = append(done, string(d.Payload))
			}
			return nil
		})
		schedule := func(id, what string, delay time.Duration) {
			tarrytest.Schedule(t, shop, tarry.Task{ID: id, Payload: []byte(what), Delay: delay})
		}
		worker.Await(tarrytest.Schedule(t, shop, tarry.Task{}).ID, 1)

		for _, order := range []string{"forgotten", "paid", "extended"} {
			schedule(order, "close the "+order+" order", window)
		}
		tarrytest.Must(t, shop.Cancel(t.Context(), "", "paid"))
		schedule("extended", "close the extended order, later", window+time.Second)
		for edit := range 20 {
			schedule("product-7", fmt.Sprint("re-index after edit ", edit+1), window)
		}

		worker.Await(tarrytest.Schedule(t, shop, tarry.Task{Delay: window + 3*time.Second}).ID, 1)
		tarrytest.Must(t, worker.Stop())
		slices.Sort(done)
		if want := []string{"close the extended order, later", "close the forgotten order", "re-index after edit 20"}; !slices.Equal(done, want) {
			t.Errorf("got %q, want %q", done, want)
		}
	})
}
