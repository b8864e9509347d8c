package fleet

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fleet/rpc"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// canonicalAgent gives an alias and its agent one spelling, without the network.
func canonicalAgent(ctx context.Context, name string) string {
	if registry := new(agent.Registry); registry.Known(name) {
		if ref, err := registry.Lookup(ctx, name); err == nil {
			return ref.ID
		}
	}
	return strings.ToLower(name)
}

func (c *card) runs(ctx context.Context, name string) bool {
	return name == "" || name == c.Info.Agent || slices.Contains(c.Agents, canonicalAgent(ctx, name))
}

func (c *card) inScope(ctx context.Context, open *place.OpenRequest) bool {
	return c.Record.Scoped && c.Record.EndedAt.IsZero() && c.runs(ctx, agentName(open))
}

// splitCardKey returns empty strings for a key that no worker would write.
func splitCardKey(key string) (host, id string) {
	if parts := strings.Split(key, "."); len(parts) == 3 && checkHostName(parts[0]) == nil && store.ValidID(parts[1]) {
		return parts[0], parts[1]
	}
	return "", ""
}

func (b *bus) cards(ctx context.Context, pattern string) (cards []*card, err error) {
	entries, err := readAll[card](ctx, b, sessionsBucket, pattern)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		card := entries[key]
		if card.Info.Host, card.Record.ID = splitCardKey(key); card.Record.ID != "" {
			card.Info.ID = card.Record.ID
			cards = append(cards, &card)
		}
	}
	return cards, err
}

// findCard is Find or Get on a host that is down. It returns nil if it cannot tell.
func (p *placement) findCard(ctx context.Context, host string, open *place.OpenRequest) *card {
	pattern := cardKey(host, "*", "*")
	if open.Verb == place.Find {
		pattern = cardKey(host, "*", digest(open.Want.Dir, open.Want.Name))
	} else if store.ValidID(open.ID) {
		pattern = cardKey(host, open.ID, "*")
	}
	cards, _ := p.cards(ctx, pattern)
	for _, card := range cards {
		if open.Verb == place.Find && card.inScope(ctx, open) || open.ID != "" && (open.ID == card.Record.ID || open.ID == card.Record.AgentSessionID) {
			return card
		}
	}
	return nil
}

// stranded marks what is known of a session whose host is down.
func stranded(info *state.Info) {
	if info.Status != state.Ended {
		info.Status = state.Unreachable
	}
	info.PID, info.AgentPID = 0, 0
}

// List implements place.Placement. Hosts that are down are listed from their cards.
func (p *placement) List(ctx context.Context, filter place.Filter) (infos []state.Info, err error) {
	if filter.Dir != "" {
		if filter.Dir, err = absolute(filter.Dir); err != nil {
			return nil, err
		}
	}
	host, id, r := p.Host, "*", &request{Method: methodList, Filter: filter}
	if filter.ID != "" {
		if id = filter.ID; !store.ValidID(id) {
			return nil, nil
		} else if host, err = p.locate(ctx, id); errors.Is(err, fault.NoSession) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	var outcomes []outcome
	var silence error
	if host == Any {
		if outcomes, err = p.askAll(ctx, r); err != nil {
			return nil, err
		}
		host = "*"
	} else if answer, err := p.ask(ctx, host, rpc.Read, r, nil); unreachable(err) {
		silence = err
	} else {
		return answer.Sessions, err
	}
	for _, o := range outcomes {
		if o.err != nil && !unreachable(o.err) {
			return nil, fault.Wrap(fault.From(o.err).Code, o.err, "cannot list the sessions of host %q", o.host)
		}
		infos = append(infos, o.Sessions...)
	}
	cards, err := p.cards(ctx, cardKey(host, id, "*"))
	if len(cards) == 0 && silence != nil {
		return nil, silence // more likely a wrong name than an empty host
	}
	for _, card := range cards {
		if !answered(outcomes, card.Info.Host) && card.runs(ctx, cmp.Or(filter.AgentName, filter.Identity)) && (filter.Dir == "" || filter.Dir == card.Info.Dir) {
			stranded(&card.Info)
			infos = append(infos, card.Info)
		}
	}
	return infos, err
}

// Changes implements place.Placement.
func (p *placement) Changes(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		pattern := cardKey(p.Host, "*", "*")
		if p.Host == Any {
			pattern = cardKey("*", "*", "*")
		}
		keys, err := p.watch(ctx, sessionsBucket, pattern, jetstream.UpdatesOnly(), jetstream.MetaOnly())
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			err = errNoWorkers()
		}
		if err != nil {
			yield("", p.failure(ctx, err))
			return
		}
		defer func() { keys.discard() }()
		reconnected := p.conn.StatusChanged(nats.CONNECTED)
		defer p.conn.RemoveStatusListener(reconnected)
		var renew <-chan time.Time
		for more := yield("", nil); more; {
			select {
			case _, open := <-reconnected:
				if renew = time.After(0); !open {
					reconnected = nil
				}
			case <-renew:
				// The server may have lost the bucket, and a watcher would wait for the
				// new one to reach the old one's sequence.
				if renewed, err := p.watch(ctx, sessionsBucket, pattern, jetstream.MetaOnly()); err != nil {
					renew = time.After(outagePause)
				} else {
					keys.discard()
					keys = renewed
				}
			case entry, open := <-keys.Updates():
				if !open {
					yield("", p.failure(ctx, jetstream.ErrConnectionClosed))
					return
				} else if entry == nil {
					continue
				}
				if host, id := splitCardKey(entry.Key()); id != "" {
					p.homes.Store(id, host)
					more = yield(id, nil)
				}
			}
		}
	}
}
