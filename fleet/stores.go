package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/fleet/rpc"
)

func (b *bus) failure(ctx context.Context, err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal := b.conn.LastError(); errors.Is(refusal, nats.ErrPermissionViolation) {
		return fault.New(fault.Forbidden, "cannot use JetStream: %v", refusal).Fix("give this NATS user the rights listed in docs/fleet.md")
	}
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return fault.New(fault.Unavailable, "the NATS server does not answer").Fix("check the server and the network")
	}
	return fault.New(fault.Unavailable, "cannot use JetStream: %v", err).Fix("check that the NATS server is running with JetStream (nats-server -js)")
}

func errNoWorkers() error {
	return fault.New(fault.Unavailable, "no worker is running").Fix("start one with `parley worker`")
}

func (b *bus) bucket(ctx context.Context, name string) (bucket jetstream.KeyValue, err error) {
	b.mu.Lock()
	bucket = b.buckets[name]
	b.mu.Unlock()
	if bucket != nil {
		return bucket, nil
	}
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	if bucket, err = b.js.KeyValue(ctx, name); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.buckets[name] = bucket
	}
	return bucket, err
}

func (b *bus) stream(ctx context.Context) (stream jetstream.Stream, err error) {
	b.mu.Lock()
	stream = b.journals
	b.mu.Unlock()
	if stream != nil {
		return stream, nil
	}
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	if stream, err = b.js.Stream(ctx, journalStream); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.journals = stream
	}
	return stream, err
}

// provision creates the stores that are missing, and leaves an operator's own as they are.
func (b *bus) provision(ctx context.Context, replicas int) error {
	err := b.provisionStream(ctx, replicas)
	for name, ttl := range map[string]time.Duration{hostsBucket: hostTTL, sessionsBucket: 0, scopesBucket: 0} {
		if err == nil {
			err = b.provisionBucket(ctx, jetstream.KeyValueConfig{Bucket: name, TTL: ttl, Replicas: replicas})
		}
	}
	return b.failure(ctx, err)
}

func (b *bus) provisionStream(ctx context.Context, replicas int) error {
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	_, err := b.js.Stream(ctx, journalStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: journalStream, Subjects: []string{journalSubject("*", "*")}, Replicas: replicas, AllowDirect: true, AllowRollup: true,
		})
	}
	return err
}

func (b *bus) provisionBucket(ctx context.Context, config jetstream.KeyValueConfig) error {
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	_, err := b.js.KeyValue(ctx, config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		_, err = b.js.CreateKeyValue(ctx, config)
	}
	return err
}

// watcher follows the keys of a bucket.
type watcher struct {
	jetstream.KeyWatcher
	cancel context.CancelFunc
}

// watch bounds only the request. The watcher lasts as long as ctx.
func (b *bus) watch(ctx context.Context, name, pattern string, options ...jetstream.WatchOpt) (watcher, error) {
	bucket, err := b.bucket(ctx, name)
	if err != nil {
		return watcher{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	silence := time.AfterFunc(rpc.StoreTimeout, cancel)
	keys, err := bucket.Watch(ctx, pattern, options...)
	if !silence.Stop() && err != nil {
		err = nats.ErrTimeout
	}
	if err != nil {
		cancel()
	}
	return watcher{keys, cancel}, err
}

// discard ends a watcher, which otherwise blocks for good on an unread update.
func (w watcher) discard() {
	defer w.cancel()
	_ = w.Stop()
	for range w.Updates() {
	}
}

// readAll decodes the values whose keys match a pattern, by key. A bucket that no
// worker has made yet has none.
func readAll[T any](ctx context.Context, b *bus, name, pattern string) (map[string]T, error) {
	keys, err := b.watch(ctx, name, pattern)
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, nats.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, b.failure(ctx, err)
	}
	defer keys.discard()
	silence := time.AfterFunc(rpc.StoreTimeout, keys.cancel)
	defer silence.Stop()
	values := map[string]T{}
	// The nil marker comes after a count of entries, which rewritten keys can use up.
	marked, pending := false, uint64(0)
	for entry := range keys.Updates() {
		var value T
		if silence.Reset(rpc.StoreTimeout); entry == nil {
			marked = true
		} else if pending = entry.Delta(); entry.Operation() != jetstream.KeyValuePut {
			delete(values, entry.Key())
		} else if codec.Unmarshal(entry.Value(), &value) == nil {
			values[entry.Key()] = value
		}
		if marked && pending == 0 {
			return values, nil
		}
	}
	return nil, b.failure(ctx, nats.ErrTimeout)
}

func (b *bus) put(ctx context.Context, name, key string, value any) error {
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	data, err := codec.Marshal(value)
	if err != nil {
		return err
	}
	bucket, err := b.bucket(ctx, name)
	if err == nil {
		_, err = bucket.Put(ctx, key, data)
	}
	return err
}

func (b *bus) remove(ctx context.Context, name, key string) error {
	ctx, cancel := rpc.Bound(ctx)
	defer cancel()
	bucket, err := b.bucket(ctx, name)
	if err == nil {
		err = bucket.Delete(ctx, key)
	}
	return err
}
