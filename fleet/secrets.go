package fleet

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

// shortestSecret is the length below which a value would match ordinary text.
const shortestSecret = 8

// scrubber takes the host's credentials and environment values out of the texts
// that can quote an agent's stderr. It spares paths and the names of the user
// and the machine, without which an error could not be understood.
type scrubber struct{ *strings.Replacer }

func newScrubber(credentials map[string]string, agents []allowed) scrubber {
	values := slices.Collect(maps.Values(credentials))
	for _, allowed := range agents {
		values = slices.AppendSeq(values, maps.Values(allowed.ref.Env))
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if !isPath(value) && !slices.Contains([]string{"USER", "USERNAME", "LOGNAME", "HOSTNAME", "COMPUTERNAME"}, name) {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= shortestSecret {
			quoted, _ := jsontext.AppendQuote(nil, value)
			pairs = append(pairs, value, "********", string(quoted[1:len(quoted)-1]), "********")
		}
	}
	return scrubber{strings.NewReplacer(pairs...)}
}

// isPath tells a path, or a list of them, from a key in base64 that starts with a slash.
func isPath(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	top := filepath.Clean(filepath.SplitList(value)[0])
	for parent := filepath.Dir(top); parent != filepath.Dir(parent); parent = filepath.Dir(parent) {
		top = parent
	}
	_, err := os.Stat(top)
	return err == nil
}

func (s scrubber) report(report state.SettingsReport) {
	for i := range report {
		report[i].Reason = s.Replace(report[i].Reason)
	}
}

func (s scrubber) failure(err *fault.Error) *fault.Error {
	if err == nil {
		return nil
	}
	clean := &fault.Error{Code: err.Code, Message: s.Replace(err.Message), Remedy: s.Replace(err.Remedy), Cause: s.failure(err.Cause)}
	if exit := err.Exit; exit != nil {
		clean.Exit = &fault.Exit{Code: exit.Code, Signal: exit.Signal, Stderr: s.Replace(exit.Stderr)}
	}
	if rpc := err.RPC; rpc != nil {
		if clean.RPC = (&fault.RPC{Code: rpc.Code, Message: s.Replace(rpc.Message)}); s.Replace(string(rpc.Data)) == string(rpc.Data) {
			clean.RPC.Data = rpc.Data
		}
	}
	return clean
}

// publicInfo makes an Info fit to leave the host.
func (w *Worker) publicInfo(info *state.Info) {
	info.Host, info.LastError = w.self.Name, w.scrub.failure(info.LastError)
	for i := range info.Capabilities.AuthMethods {
		info.Capabilities.AuthMethods[i].Terminal = nil // a command with its environment
	}
}

func publicRecord(record *state.Snapshot) *state.Snapshot {
	public := *record
	public.Agent, public.Env, public.MCPServers = agent.Ref{ID: record.Agent.ID, Argv: record.Agent.Argv}, nil, nil
	return &public
}
