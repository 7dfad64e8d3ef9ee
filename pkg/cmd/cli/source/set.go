package source

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/strvals"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// maxSetFileBytes is more than a Bundle can hold.
const maxSetFileBytes = 8 << 20

// SetOptions are single values of a chart, as Helm's flags --set-json, --set, --set-string and --set-file give them.
type SetOptions struct {
	JSON, Plain, String, File []string
}

// Given reports whether any values are given.
func (o SetOptions) Given() bool { return len(o.JSON)+len(o.Plain)+len(o.String)+len(o.File) > 0 }

// ApplyTo lays the single values over others, in Helm's order, which is not that of the command line.
// As in Helm, only --set makes an int64. Every other number is a float64.
func (o SetOptions) ApplyTo(values map[string]any, stdin io.Reader) error {
	setFile := func(text string, values map[string]any) error {
		read := func(path []rune) (any, error) { return textIn(string(path), stdin) }
		return strvals.ParseIntoFile(text, values, read)
	}
	for _, flag := range []struct {
		name  string
		texts []string
		set   func(string, map[string]any) error
	}{
		{"--set-json", o.JSON, setJSON},
		{"--set", o.Plain, strvals.ParseInto},
		{"--set-string", o.String, strvals.ParseIntoString},
		{"--set-file", o.File, setFile},
	} {
		for _, text := range flag.texts {
			if err := flag.set(text, values); err != nil {
				return fmt.Errorf("%s: %w", flag.name, err)
			}
		}
	}
	return nil
}

// setJSON takes a whole object, or keys with values as in a.b=[1],c={}.
func setJSON(text string, values map[string]any) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return strvals.ParseJSON(text, values)
	}
	var object map[string]any
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		return err
	}
	chart.Merge(values, object)
	return nil
}

// textIn returns a file byte for byte, as Helm does. The file - is stdin.
func textIn(path string, stream io.Reader) (string, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		stream = file
	}
	data, err := io.ReadAll(io.LimitReader(stream, maxSetFileBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxSetFileBytes:
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxSetFileBytes>>20)
	case !utf8.Valid(data):
		return "", fmt.Errorf("%s is not text in UTF-8, so a Bundle cannot hold it; encode it in base64", path)
	}
	return string(data), nil
}
