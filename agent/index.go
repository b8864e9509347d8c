package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/internal/atomicfile"
)

const (
	registryURL  = "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json"
	indexLimit   = 16 << 20
	indexTimeout = 10 * time.Second
	// freshAge is how long a cached registry is believed, and recheckAge how
	// long it is believed to lack a name.
	freshAge   = 24 * time.Hour
	recheckAge = 5 * time.Minute
)

// index is the content of the ACP registry.
type index []listing

type listing struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Version      string `json:"version"`
	Description  string `json:"description"`
	Distribution struct {
		NPX    source            `json:"npx"`
		UVX    source            `json:"uvx"`
		Binary map[string]source `json:"binary"`
	} `json:"distribution"`
}

// source is a package or an archive, with the way to run it.
type source struct {
	Package string            `json:"package"`
	Archive string            `json:"archive"`
	SHA256  string            `json:"sha256"`
	Cmd     string            `json:"cmd"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
}

func (x index) find(id string) (listing, bool) {
	for _, listed := range x {
		if strings.EqualFold(listed.ID, id) {
			return listed, true
		}
	}
	return listing{}, false
}

// parseIndex skips entries that it cannot read, so that one spoils no other.
func parseIndex(data []byte) (index, error) {
	var document struct {
		Agents []jsontext.Value `json:"agents"`
	}
	lenient := json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &document, lenient); err != nil || document.Agents == nil {
		return nil, errors.New("the answer is not an ACP registry")
	}
	var parsed index
	for _, raw := range document.Agents {
		var listed listing
		err := json.Unmarshal(raw, &listed, lenient)
		listed.ID, listed.Name, listed.Description = strings.ToLower(listed.ID), oneLine(listed.Name), oneLine(listed.Description)
		if err == nil && validID(listed.ID) && checkVersion(listed.Version) == nil {
			parsed = append(parsed, listed)
		}
	}
	return parsed, nil
}

// oneLine makes foreign text safe to print.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || unicode.IsControl(c) }), " ")
}

func (r *Registry) url() string {
	return cmp.Or(r.settings().URL, os.Getenv("PARLEY_REGISTRY_URL"), registryURL)
}

func (r *Registry) indexPath() (string, error) {
	dir, err := r.CachePath()
	return filepath.Join(dir, "registry-"+digest(r.url())+".json"), err
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// cachedIndex returns the zero time if there is no usable copy.
func (r *Registry) cachedIndex() (_ index, fetched time.Time) {
	path, err := r.indexPath()
	if err != nil {
		return nil, fetched
	}
	info, statErr := os.Stat(path)
	data, readErr := os.ReadFile(path)
	cached, err := parseIndex(data)
	if cmp.Or(statErr, readErr, err) != nil {
		return nil, fetched
	}
	return cached, info.ModTime()
}

// index fetches the registry unless the cached copy is younger than maxAge.
// If that fails, the error comes with the cached copy.
func (r *Registry) index(ctx context.Context, maxAge time.Duration) (index, error) {
	cached, fetched := r.cachedIndex()
	if time.Since(fetched).Abs() < maxAge {
		return cached, nil
	}
	ctx, cancel := context.WithTimeout(ctx, indexTimeout)
	defer cancel()
	var data bytes.Buffer
	var fresh index
	err := fetch(ctx, r.url(), &data, indexLimit, nil)
	if err == nil {
		fresh, err = parseIndex(data.Bytes())
	}
	if err != nil {
		return cached, fmt.Errorf("the registry could not be read: %w", err)
	}
	if path, err := r.indexPath(); err == nil {
		_ = writeAtomically(path, data.Bytes()) // a read-only cache costs only another fetch
	}
	return fresh, nil
}

const stallTimeout = time.Minute

// fetch copies a URL to w, telling report how far it has come.
func fetch(ctx context.Context, url string, w io.Writer, limit int64, report func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errors.New("no data arrived for a minute")) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true // fetches are rare, so keep no connection
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", request.URL.Redacted(), response.StatusCode)
	}
	buffer := make([]byte, 64<<10)
	for done := int64(0); ; stall.Reset(stallTimeout) {
		n, err := response.Body.Read(buffer)
		if done += int64(n); max(done, response.ContentLength) > limit {
			return fmt.Errorf("%s is larger than %d MiB", request.URL.Redacted(), limit>>20)
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if report != nil {
			report(done, response.ContentLength)
		}
	}
}

func writeAtomically(path string, data []byte) error {
	return atomicfile.Replace(path, func(draft *os.File) error {
		_, err := draft.Write(data)
		return err
	})
}
