package archive

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/state"
)

// Export saves a session in a file that only its user can read. A file already
// at path is replaced only by a whole archive. A path that ends in .gz is compressed.
func Export(ctx context.Context, session *parley.Session, path string) error {
	info, err := session.Info(ctx)
	if err != nil {
		return err
	}
	if info.Status == state.Busy || info.Status == state.Waiting {
		return refuse("session-locked", fault.New(fault.Busy, "session %s is in the middle of a turn", info.ID).Fix("wait for the turn or cancel it, then export"))
	}
	var failure error
	err = config.ReplaceFile(path, func(file io.Writer) error {
		if filepath.Ext(path) == ".gz" {
			compressed := gzip.NewWriter(file)
			failure = cmp.Or(write(ctx, session, compressed), compressed.Close())
		} else {
			failure = write(ctx, session, file)
		}
		return failure
	})
	switch {
	case failure != nil:
		return fault.Wrap(fault.From(err).Code, err, "cannot export to %s", path)
	case err != nil:
		return fault.New(fault.Invalid, "cannot write %s: %w", path, err).Fix("give --output a file that you can write")
	}
	return nil
}

// write puts the header first, and then an entry on each line.
func write(ctx context.Context, session *parley.Session, to io.Writer) error {
	snapshot, err := session.Snapshot(ctx)
	if err != nil {
		return err
	}
	secrets := newRedactor(&snapshot)
	head, err := codec.Marshal(headerOf(&snapshot, secrets))
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(to, 256<<10)
	_, _ = out.Write(head[:len(head)-1]) // an error comes back from the next write
	_, _ = out.WriteString(`,"history":[`)
	separator := "\n"
	for entry, err := range session.Watch(ctx, &parley.WatchOptions{Frames: true, NoFollow: true}) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		line, err := encode(entry, secrets)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator)
		if _, err := out.Write(line); err != nil {
			return err
		}
		separator = ",\n"
	}
	_, _ = out.WriteString("\n]}\n")
	return out.Flush()
}

func encode(entry event.Entry, secrets *redactor) (line []byte, err error) {
	if frame, ok := entry.Event.(event.Frame); ok {
		if entry.Event, err = withoutSetUp(frame); err != nil {
			return nil, err
		}
	}
	entry.Cursor = "" // it means nothing in another session
	if line, err = entry.MarshalJSON(); err != nil {
		return nil, err
	}
	return secrets.redact(line)
}

func headerOf(s *state.Snapshot, secrets *redactor) *header {
	own := &setUp{
		Settings: s.Settings, AllowedTools: s.AllowedTools, MaxTurns: s.MaxTurns, NoFiles: s.NoFiles,
		NoTerminals: s.NoTerminals, Protocol: s.Protocol, Unused: s.Unused, EnvNames: slices.Sorted(maps.Keys(s.Env)),
	}
	if s.SystemPrompt != nil {
		own.SystemPrompt = new(*s.SystemPrompt)
		own.SystemPrompt.Text = secrets.replacer.Replace(s.SystemPrompt.Text)
	}
	for _, server := range s.MCPServers {
		own.MCPNames = append(own.MCPNames, server.Name)
	}
	dir := fromHome(s.Dir)
	session := &summary{
		RecordID: s.ID, Agent: s.Agent.Identity(), DirRelative: dir, DirOriginal: dir, CreatedAt: s.CreatedAt, UpdatedAt: s.UpdatedAt,
		State: record{AgentSessionID: s.AgentSessionID, Title: secrets.replacer.Replace(s.Title), Parley: own},
	}
	if s.Name != "" {
		session.Name = &s.Name
	}
	return &header{FormatVersion: formatEntries, ExportedAt: time.Now().UTC(), ExportedBy: "parley", Session: session}
}

// fromHome makes a directory inside the user's home relative to it.
func fromHome(dir string) string {
	if inside, err := filepath.Rel(home(), dir); err == nil && filepath.IsLocal(inside) {
		return filepath.ToSlash(inside)
	}
	return dir
}

func home() string {
	dir, _ := os.UserHomeDir() // with none, no directory is inside it
	return config.FollowLinks(dir)
}
