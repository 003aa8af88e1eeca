// Package bulk makes many calls to a store at once, so that they share round trips.
package bulk

import "golang.org/x/sync/errgroup"

// Width is how many calls one piece of bulk work has with the store at a time.
const Width = 64

// share is how many items are worth a goroutine: growing its stack costs more than one item does.
const share = 8

// Map works on up to [Width] items at a time, and returns the results in order.
func Map[Item, Result any](items []Item, work func(Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	var workers errgroup.Group
	width := min((len(items)+share-1)/share, Width)
	for first := range width {
		workers.Go(func() (err error) {
			for i := first; i < len(items) && err == nil; i += width {
				results[i], err = work(items[i])
			}
			return err
		})
	}
	return results, workers.Wait()
}
