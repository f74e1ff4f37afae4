package batch

import "sync"

// Split groups items by key, calls send for all the groups at once, and returns
// an error for each item. send returns one for each of its own, or nil.
func Split[T any, K comparable](items []T, key func(T) K, send func(K, []T) []error) []error {
	places := map[K][]int{}
	for i, item := range items {
		k := key(item)
		places[k] = append(places[k], i)
	}
	errs := make([]error, len(items))
	var sending sync.WaitGroup
	for k, indexes := range places {
		sendGroup := func() {
			group := make([]T, len(indexes))
			for i, index := range indexes {
				group[i] = items[index]
			}
			for i, err := range send(k, group) {
				errs[indexes[i]] = err
			}
		}
		if len(places) == 1 {
			sendGroup()
		} else {
			sending.Go(sendGroup)
		}
	}
	sending.Wait()
	return errs
}
