package fleet_test

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fleet"
)

// newCluster returns three servers that have chosen a leader.
func newCluster(t *testing.T) (nodes []*rig) {
	// JetStream wants a route on every node. The first one's leads to a listener
	// that says nothing, and the others find it.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	t.Cleanup(func() { silent.Close() })
	seed := silent.Addr()
	for i := range 3 {
		nodes = append(nodes, newRig(t, &server.Options{
			ServerName: fmt.Sprint("n", i), Routes: []*url.URL{{Scheme: "nats", Host: seed.String()}},
			Cluster: server.ClusterOpts{Name: "fleet", Host: "127.0.0.1", Port: -1},
		}))
		seed = nodes[0].server.ClusterAddr()
	}
	eventually(t, "the cluster has a leader", func() bool {
		return slices.ContainsFunc(nodes, func(r *rig) bool { return len(r.server.JetStreamClusterPeers()) == len(nodes) })
	})
	return nodes
}

func TestClusterLosesANode(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	first := nodes[0]
	h := first.host("a")
	options := h.options(first.url)
	options.Replicas = len(nodes)
	ok(t, first.serve(options).Close())

	// The node to lose leads the mirror's stream, and is the only one that the worker and the client are told of.
	var at int
	eventually(t, "the stream has a leader", func() bool {
		at = slices.IndexFunc(nodes, func(r *rig) bool {
			return r.server.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, "PARLEY_JOURNALS")
		})
		return at >= 0
	})
	lost, r := nodes[at], nodes[(at+1)%len(nodes)]
	r.dir, options.Server.URL = first.dir, lost.url
	worker := r.serve(options)
	rt := lost.client(fleet.Options{})
	s := r.ensure(rt, r.spec("before"))
	running, queued := r.start(s, "/say one\n/wait"), r.start(s, "/say two")
	ok(t, running.Started(r.ctx))
	r.mirrored(h, s.ID())
	lost.stopServer()

	ok(t, s.Steer(r.ctx, parley.Text("on")))
	equal(t, r.finish(running)+r.finish(queued), "onesteered: ontwo")
	equal(t, h.received(t)["/say two"], 1)
	// What needs a store fails until that has a new leader.
	eventually(t, "a session is placed", func() bool {
		_, err := rt.Ensure(r.ctx, r.spec("after"))
		return err == nil
	})
	r.mirrored(h, s.ID())
	ok(t, worker.Close())
	eventually(t, "the history comes from the mirror", func() bool {
		found, err := r.client(fleet.Options{Host: h.name, Timeout: time.Second}).Find(r.ctx, r.spec("before"))
		if err != nil {
			return false
		}
		history, _ := r.history(found)
		return history == r.truth(h, s.ID())
	})
}
