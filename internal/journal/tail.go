package journal

import (
	"context"
	"sync"
)

// Tail tells readers how long a journal is. It keeps nothing per reader, so a
// slow one costs nothing.
type Tail struct {
	mu      sync.Mutex
	end     int64
	err     error
	changed chan struct{}
	express *express
}

// express is the one Relay whose offer the writer calls.
type express struct {
	offer func(end int64) bool
	// declined has a value when offer has not taken a length, and is closed with the tail.
	declined chan struct{}
}

// Advance announces that the journal is whole up to end.
func (t *Tail) Advance(end int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if end > t.end {
		t.end = end
		if e := t.express; e != nil && len(e.declined) == 0 && !e.offer(end) {
			e.declined <- struct{}{}
		}
		t.wakeLocked()
	}
}

// Close ends all waits past the end with err.
func (t *Tail) Close(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = err
		if t.express != nil {
			close(t.express.declined)
			t.express = nil
		}
		t.wakeLocked()
	}
}

func (t *Tail) wakeLocked() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// End is the length last announced.
func (t *Tail) End() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.end
}

// Wait returns the length once it is greater than after.
func (t *Tail) Wait(ctx context.Context, after int64) (int64, error) {
	for {
		t.mu.Lock()
		end, err := t.end, t.err
		if t.changed == nil && end <= after {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		t.mu.Unlock()
		if end > after {
			return end, nil
		}
		if err != nil {
			return end, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return end, context.Cause(ctx)
		}
	}
}

// Relay passes on each new length until that fails, the tail is closed or ctx ends.
// Waking a goroutine is much of a chunk's delay, so for one relay at a time the writer
// itself calls offer, which must not block. send gets what offer did not take.
func (t *Tail) Relay(ctx context.Context, offer func(end int64) bool, send func(end int64) error) error {
	own := &express{offer, make(chan struct{}, 1)}
	first := t.swapExpress(nil, own)
	defer t.swapExpress(own, nil)
	for end := int64(0); ; {
		var err error
		if end, err = t.Wait(ctx, end); err == nil {
			err = send(end)
		}
		if err != nil {
			return err
		}
		if first {
			select {
			case <-own.declined:
			case <-ctx.Done():
			}
		}
	}
}

func (t *Tail) swapExpress(old, next *express) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	swaps := t.express == old && t.err == nil
	if swaps {
		t.express = next
	}
	return swaps
}
