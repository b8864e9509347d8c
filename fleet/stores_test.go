package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
)

// TestAClaimThatLosesARaceIsMadeAgain has the server report the conflict with the
// code that a replicated bucket uses.
func TestAClaimThatLosesARaceIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.serve(r.host("a").options(r.url))
	ok(t, r.ensure(r.client(fleet.Options{}), r.spec("")).End(r.ctx, ""))
	scopes, err := r.jetStream().KeyValue(r.ctx, "parley_scopes")
	ok(t, err)
	var raced, conflicted atomic.Bool
	write := regexp.MustCompile(`PUB \$KV\.parley_scopes\.(\w+)`)
	l := r.tappedLink(func(data []byte) []byte {
		if key := write.FindSubmatch(data); key != nil && !raced.Swap(true) {
			if _, err := scopes.PutString(r.ctx, string(key[1]), `{"host":"a"}`); err != nil {
				t.Error(err)
			}
		}
		if bytes.Contains(data, []byte(`"err_code":10071`)) {
			conflicted.Store(true)
		}
		return bytes.ReplaceAll(data, []byte(`"err_code":10071`), []byte(`"err_code":10164`))
	})
	r.ensure(r.client(fleet.Options{Server: fleet.Server{URL: l.url}}), r.spec(""))
	equal(t, conflicted.Load(), true)
}

// TestAListingHasTheKeysRewrittenMeanwhile rewrites a key that has been sent and
// one that has not, while the server waits to be asked for more.
func TestAListingHasTheKeysRewrittenMeanwhile(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	const count = 64
	hosts, err := r.jetStream().CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "parley_hosts", Storage: jetstream.MemoryStorage})
	ok(t, err)
	renew := func(n int) {
		if _, err := hosts.PutString(r.ctx, fmt.Sprint("h", n), "{"+strings.Repeat(" ", 100<<10)+"}"); err != nil {
			t.Error(err)
		}
	}
	for n := range count {
		renew(n)
	}
	var paused atomic.Bool
	l := r.tappedLink(func(data []byte) []byte {
		if bytes.Contains(data, []byte("PUB $JS.FC.")) && !paused.Swap(true) {
			renew(0)
			renew(count - 1)
		}
		return data
	})
	listed, err := fleet.Hosts(r.ctx, fleet.Server{URL: l.url})
	ok(t, err)
	equal(t, paused.Load(), true)
	equal(t, len(listed), count)
}

// TestALostRequestDoesNotUseUpTheCallersDeadline loses one kind of request to
// JetStream on each of many links.
func TestALostRequestDoesNotUseUpTheCallersDeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	gone := r.host("gone")
	worker := r.serve(gone.options(r.url))
	stranded := r.ensure(r.client(fleet.Options{}), r.spec("stranded"))
	r.mirrored(gone, stranded.ID())
	ok(t, worker.Close())
	r.serve(r.host("a").options(r.url))
	// With a listener there, the server does not say that nobody is.
	conn := r.connect()
	for _, nowhere := range []string{"_JS.>", "_KV.>"} {
		_, err := conn.Subscribe(nowhere, func(*nats.Msg) {})
		ok(t, err)
	}
	ok(t, conn.Flush())

	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	ensure := func(rt *parley.Runtime, _ string) error {
		_, err := rt.Ensure(ctx, r.spec(""))
		return err
	}
	watch := func(rt *parley.Runtime, _ string) (err error) {
		for _, err = range rt.WatchSessions(ctx) {
			break
		}
		return err
	}
	readMirror := func(rt *parley.Runtime, _ string) error {
		s, err := rt.Get(ctx, stranded.ID(), parley.Spec{})
		if err == nil {
			_, err = s.Info(ctx)
		}
		return err
	}
	var workers atomic.Int64
	serve := func(_ *parley.Runtime, url string) error {
		_, err := fleet.StartWorker(ctx, (&host{name: fmt.Sprint("w", workers.Add(1)), dir: r.dir}).options(url))
		return err
	}
	var all sync.WaitGroup
	for _, test := range []struct {
		lost string
		run  func(rt *parley.Runtime, url string) error
	}{
		{"JS.API.STREAM.INFO.KV_parley_scopes", ensure},
		{"JS.API.DIRECT.GET.KV_parley_scopes", ensure},
		{"KV.parley_scopes", ensure},
		{"JS.API.CONSUMER.CREATE.KV_parley_hosts", ensure},
		{"JS.API.CONSUMER.CREATE.KV_parley_sessions", watch},
		{"JS.API.STREAM.INFO.PARLEY_JOURNALS", readMirror},
		{"JS.API.DIRECT.GET.PARLEY_JOURNALS", readMirror},
		{"JS.API.STREAM.INFO.PARLEY_JOURNALS", serve},
		{"JS.API.STREAM.INFO.KV_parley_scopes", serve},
		{"KV.parley_hosts", serve},
	} {
		l := r.tappedLink(func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte("PUB $"+test.lost), []byte("PUB _"+test.lost))
		})
		rt := r.client(fleet.Options{Server: fleet.Server{URL: l.url}})
		all.Go(func() {
			if err := test.run(rt, l.url); !errors.Is(err, fault.Unavailable) || ctx.Err() != nil {
				t.Errorf("losing %s gave %v, and the deadline %v", test.lost, err, ctx.Err())
			}
		})
	}
	all.Wait()
}
