package fleet

import (
	"cmp"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fleet/rpc"
)

// Server says how to reach NATS. An empty field is read from its environment variable.
type Server struct {
	// URL is one address, or several with commas, and may hold a user and
	// password or a token ($PARLEY_NATS_URL). There is no default.
	URL string
	// Creds is a NATS credentials file ($PARLEY_NATS_CREDS), and NKey a file with
	// an NKey seed ($PARLEY_NATS_NKEY).
	Creds, NKey string
	// CA verifies the server ($PARLEY_NATS_CA). Cert and Key identify this side
	// ($PARLEY_NATS_CERT, $PARLEY_NATS_KEY). All are PEM files, and turn TLS on.
	CA, Cert, Key string
}

func (s Server) options() (options []nats.Option, err error) {
	if creds := cmp.Or(s.Creds, os.Getenv("PARLEY_NATS_CREDS")); creds != "" {
		options = append(options, nats.UserCredentials(creds))
	}
	if ca := cmp.Or(s.CA, os.Getenv("PARLEY_NATS_CA")); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	if cert, key := cmp.Or(s.Cert, os.Getenv("PARLEY_NATS_CERT")), cmp.Or(s.Key, os.Getenv("PARLEY_NATS_KEY")); cert != "" || key != "" {
		options = append(options, nats.ClientCert(cert, key))
	}
	if seed := cmp.Or(s.NKey, os.Getenv("PARLEY_NATS_NKEY")); seed != "" {
		option, err := nats.NkeyOptionFromSeed(seed)
		return append(options, option), err
	}
	return options, nil
}

// bus is a connection to NATS, with the stores that the fleet keeps there.
type bus struct {
	conn *nats.Conn
	js   jetstream.JetStream

	mu       sync.Mutex
	journals jetstream.Stream
	buckets  map[string]jetstream.KeyValue
}

func (s Server) dial(name, inbox string, extra ...nats.Option) (*bus, error) {
	address := cmp.Or(s.URL, os.Getenv("PARLEY_NATS_URL"))
	if address == "" {
		return nil, fault.New(fault.Invalid, "no NATS server is named").Fix("set PARLEY_NATS_URL, such as nats://127.0.0.1:4222")
	}
	options, err := s.options()
	options = append(options, nats.Name(name), nats.CustomInboxPrefix(inbox), nats.Timeout(rpc.StoreTimeout),
		nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond), nats.PingInterval(5*time.Second), nats.IgnoreAuthErrorAbort(),
		// A message is sent now or not at all, so that its sender knows which.
		nats.ReconnectBufSize(-1),
		// The default handler prints to standard error.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	b := &bus{buckets: map[string]jetstream.KeyValue{}}
	if err == nil {
		b.conn, err = nats.Connect(address, append(options, extra...)...)
	}
	if err == nil {
		b.js, err = jetstream.New(b.conn, jetstream.WithDefaultTimeout(rpc.StoreTimeout))
	}
	if err != nil {
		return nil, dialFailure(address, err)
	}
	return b, nil
}

// dialFailure leaves out the passwords and tokens that an address may hold.
func dialFailure(address string, err error) error {
	shown, reason := address, err.Error()
	if at := strings.LastIndexByte(address, '@'); at >= 0 {
		if shown = address[at+1:]; strings.HasPrefix(reason, "parse ") {
			reason = "the address is not a URL"
		}
	}
	return fault.New(fault.Unavailable, "cannot connect to NATS at %s: %s", shown, reason).
		Fix("check that the server is running, and PARLEY_NATS_URL with its credentials and TLS files")
}
