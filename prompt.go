package parley

import (
	"encoding/base64"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

// Prompt is what a turn sends. Join parts with slices.Concat. Images, sounds and
// resources are checked against what the agent takes.
type Prompt []event.Block

// Text is a prompt of plain text.
func Text(text string) Prompt { return Prompt{{Type: event.BlockText, Text: text}} }

// Image sends an image itself, not a link to it.
func Image(data []byte, mimeType string) Prompt { return media(event.BlockImage, data, mimeType) }

// Audio sends a sound.
func Audio(data []byte, mimeType string) Prompt { return media(event.BlockAudio, data, mimeType) }

func media(kind event.BlockType, data []byte, mimeType string) Prompt {
	return Prompt{{Type: kind, Data: base64.StdEncoding.EncodeToString(data), MIMEType: mimeType}}
}

// Resource embeds a text document under a URI.
func Resource(uri, text string) Prompt {
	return Prompt{{Type: event.BlockResource, Resource: &event.Resource{URI: uri, Text: &text}}}
}

// JSON sends a value as indented JSON text.
func JSON(value any) (Prompt, error) {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return nil, invalid("cannot put the value in a prompt: %w", err)
	}
	return Text(string(text)), nil
}

// largestMedia is far above what a model takes, and spares reading a file in vain.
const largestMedia = 256 << 20

// File attaches a file. An image or a sound, known by its extension, is sent
// itself, and may have 256 MiB at most. Any other file is sent as a link, for the
// agent to read.
func File(path string) (Prompt, error) {
	absolute, err := filepath.Abs(path)
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(absolute)
	}
	mimeType := mediaType(path)
	var data []byte
	if err == nil && mimeType != "" && info.Mode().IsRegular() {
		if info.Size() > largestMedia {
			return nil, fault.New(fault.TooLarge, "cannot attach %q, which has more than %d MiB", path, largestMedia>>20).Fix("name its path in the prompt instead")
		}
		data, err = os.ReadFile(absolute)
	}
	if err != nil {
		return nil, invalid("cannot attach %q: %w", path, err)
	}
	if kind, _, _ := strings.Cut(mimeType, "/"); data != nil {
		return media(event.BlockType(kind), data, mimeType), nil
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/")}
	return Prompt{{Type: event.BlockLink, URI: uri.String(), Name: info.Name()}}, nil
}

// mediaType knows the formats that models take, which is fewer than the system does.
func mediaType(path string) string {
	switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); extension {
	case "png", "jpeg", "gif", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "wav", "ogg", "flac":
		return "audio/" + extension
	case "mp3":
		return "audio/mpeg"
	}
	return ""
}

// Role is who speaks in a [Message].
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleSystem    Role = "system"
	RoleDeveloper Role = "developer"
	RoleTool      Role = "tool"
)

// Message labels content with a role. ACP has no roles in a prompt, so the label
// is a line of text, such as "[system]".
func Message(role Role, content Prompt) Prompt {
	label := "[" + string(role) + "]"
	if len(content) == 1 && content[0].Type == event.BlockText {
		return Text(label + "\n" + content[0].Text)
	}
	return slices.Concat(Text(label), content)
}

// blockProblem says what keeps a block from being valid ACP, or "".
func blockProblem(block event.Block) string {
	switch block.Type {
	case event.BlockText:
		if block.Text == "" {
			return "is empty"
		}
	case event.BlockImage, event.BlockAudio:
		if block.Data == "" || block.MIMEType == "" {
			return "needs data and a MIME type"
		}
	case event.BlockLink:
		if block.URI == "" || block.Name == "" {
			return "needs a URI and a name"
		}
	case event.BlockResource:
		if r := block.Resource; r == nil || r.URI == "" || r.Text == nil && r.Blob == "" {
			return "needs a resource with a URI and text or a blob"
		}
	default:
		return "is of no type that ACP knows"
	}
	if block.Extra != nil && (block.Extra.Kind() != '{' || !block.Extra.IsValid()) {
		return "has extra members that are not a JSON object"
	}
	return ""
}
