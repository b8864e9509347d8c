package engine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/parley-acp/parley/agent"
)

// shortestAmbientSecret is below the length of any provider's API key.
const shortestAmbientSecret = 16

// hideSecrets keeps credentials out of the journal and the log even if the agent
// repeats them. Masking an ordinary value, such as NODE_ENV's, would damage
// answers, so a variable must be named like a secret, and one that nobody gave
// to Parley must also look like one.
func (e *Engine) hideSecrets() {
	for _, secret := range e.Credentials {
		e.book.Hide(secret)
	}
	for _, env := range []map[string]string{e.Record.Env, e.Record.Agent.Env} {
		for name, value := range env {
			e.hideIfSecret(agent.Pair{Name: name, Value: value})
		}
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if len(value) >= shortestAmbientSecret && strings.ContainsFunc(value, unicode.IsDigit) && namedLikeSecret(name) && !namesFile(value) {
			e.hide(value)
		}
	}
}

// namesFile tells the path of a key file from a key that starts with a slash.
func namesFile(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	_, err := os.Stat(value)
	return err == nil
}

func (e *Engine) hideMCPSecrets(servers []agent.MCPServer) {
	for _, server := range servers {
		for _, pair := range slices.Concat(server.Env, server.Headers) {
			e.hideIfSecret(pair)
		}
	}
}

func (e *Engine) hideIfSecret(pair agent.Pair) {
	if namedLikeSecret(pair.Name) {
		e.hide(pair.Value)
	}
}

func (e *Engine) hide(value string) { e.book.Hide(strings.TrimPrefix(value, "Bearer ")) }

func namedLikeSecret(name string) bool {
	endings := []string{"KEY", "TOKEN", "SECRET", "PASS", "PASSWD", "PASSWORD", "PASSPHRASE", "AUTH", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "COOKIE"}
	for word := range strings.FieldsFuncSeq(strings.ToUpper(name), func(c rune) bool { return !unicode.IsLetter(c) }) {
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) }) {
			return true
		}
	}
	return false
}
