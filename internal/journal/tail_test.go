package journal_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/parley-acp/parley/internal/journal"
)

func TestEveryRelayLearnsTheLastLengthAndTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tail journal.Tail
		closed := errors.New("closed")
		tail.Advance(1)
		var offered, sent [2][]int64
		ended := make(chan error)
		for i := range 2 {
			offer := func(end int64) bool {
				offered[i] = append(offered[i], end)
				return end != 3
			}
			go func() {
				ended <- tail.Relay(t.Context(), offer, func(end int64) error {
					sent[i] = append(sent[i], end)
					return nil
				})
			}()
			synctest.Wait()
		}
		for _, end := range []int64{2, 3, 4} {
			tail.Advance(end)
			synctest.Wait()
		}
		if !slices.Equal(offered[0], []int64{2, 3, 4}) || !slices.Equal(sent[0], []int64{1, 3}) || offered[1] != nil || !slices.Equal(sent[1], []int64{1, 2, 3, 4}) {
			t.Errorf("offered %v, sent %v", offered, sent)
		}
		tail.Close(closed)
		if first, second := <-ended, <-ended; !errors.Is(first, closed) || !errors.Is(second, closed) {
			t.Errorf("the relays ended with %v and %v", first, second)
		}
	})
}
