package guest

import (
	"encoding/base64"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

// An agent takes a prompt as its user's own word. It carries out the commands in
// one, and reads the files that one names, without any request for a policy to decide.

// longestLink has room for any path that a system opens, escaped.
const longestLink = 3 * 4096

// labels are the texts of a block that an agent may put at the start of its message.
func labels(block event.Block) []string {
	texts := []string{block.Text, block.Name, block.URI}
	if block.Resource != nil {
		texts = append(texts, block.Resource.URI)
	}
	return texts
}

// isSpace is true of all that Go or JavaScript takes for space.
func isSpace(c rune) bool { return unicode.IsSpace(c) || c == '\ufeff' }

// CheckCommands refuses the agent's own commands, which can sign it out, change
// its configuration or install code. The simulator's are its script, and do ask.
func CheckCommands(identity string, prompt []event.Block) error {
	if identity == agent.Sim {
		return nil
	}
	for _, block := range prompt {
		for _, text := range labels(block) {
			for word := range strings.FieldsFuncSeq(text, isSpace) {
				if (word[0] == '/' || word[0] == '$') && !strings.Contains(word[1:], "/") && word != "/compact" {
					return fault.New(fault.Forbidden, "the agent would take %.80q as a command of its own, which no permission limit covers", word).
						Fix("start the prompt with another word, or give the command from a terminal on the agent's machine")
				}
				break
			}
		}
	}
	return nil
}

// CheckFiles refuses a prompt that links to or mentions a file outside the roots.
// dir is the session's.
func (r Roots) CheckFiles(dir string, prompt []event.Block) error {
	refuse := func(name string) error {
		return fault.New(fault.Forbidden, "the prompt refers to %.200q, which the agent may not read", name).
			Fix("use a file under %s, or put the text in the prompt", strings.Join(r, " or "))
	}
	for _, block := range prompt {
		if (block.Type == event.BlockLink || block.URI != "" && block.Data == "") && !r.holdsLink(block.URI) {
			return refuse(block.URI)
		}
		texts := labels(block)
		if resource := block.Resource; resource != nil {
			if resource.Text != nil {
				texts = append(texts, *resource.Text)
			}
			blob, _ := base64.StdEncoding.DecodeString(resource.Blob)
			texts = append(texts, string(blob))
		}
		for _, text := range texts {
			if path := r.strayMention(dir, text); path != "" {
				return refuse("@" + path)
			}
		}
	}
	return nil
}

// holdsLink takes no scheme but those of the web and of files: an editor's can name a file too.
func (r Roots) holdsLink(uri string) bool {
	link, err := url.Parse(uri)
	if err != nil || link.Scheme != "file" {
		return err == nil && (link.Scheme == "http" || link.Scheme == "https")
	}
	path := link.Path
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" {
		path = rest // a URL puts a slash before a Windows drive
	}
	// Some agents take all that follows the scheme as the path.
	return link.Host == "" && len(uri) <= longestLink && r.Hold(path) && !r.strays(path) && !r.strays(strings.TrimPrefix(uri[len("file:"):], "//"))
}

// strays reports that a path leads to something outside the roots. An agent may
// drop "link/.." or follow it.
func (r Roots) strays(path string) bool {
	return slices.ContainsFunc([]string{path, filepath.Clean(path)}, func(path string) bool {
		resolved, err := filepath.EvalSymlinks(path)
		return err == nil && !r.Hold(resolved)
	})
}

// mentionForms match @path and @"path" wherever Claude Code expands them.
var mentionForms = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{regexp.MustCompile(`(?:^|[^!-~])@([^\s\v\p{Z}\x{feff}]+)`), regexp.MustCompile(`(?:^|[^!-~])@"([^"]+)"`)}
})

// strayMention returns a mentioned path that leads outside the roots. One that
// leads nowhere is ordinary text, such as an import from @/components.
func (r Roots) strayMention(dir, text string) string {
	if !strings.Contains(text, "@") {
		return ""
	}
	seen := map[string]bool{}
	for _, form := range mentionForms() {
		for rest, at := text, form.FindStringSubmatchIndex(text); at != nil; at = form.FindStringSubmatchIndex(rest) {
			whole := rest[at[2]:at[3]]
			rest = rest[at[1]:]
			unpunctuated := strings.TrimRightFunc(whole, func(c rune) bool { return c > unicode.MaxASCII || c != '_' && !unicode.In(c, unicode.L, unicode.N) })
			for _, mention := range []string{whole, unpunctuated} {
				mention, _, _ = strings.Cut(mention, "#") // lines follow
				if mention = strings.TrimFunc(mention, isSpace); mention == "" || seen[mention] {
					continue
				}
				seen[mention] = true
				path := mention
				if !filepath.IsAbs(path) {
					path = dir + string(filepath.Separator) + path
				}
				if mention == "~" || strings.HasPrefix(filepath.ToSlash(mention), "~/") || r.strays(path) {
					return mention
				}
			}
		}
	}
	return ""
}
