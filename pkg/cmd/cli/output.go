package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// choice is a flag with a few possible values, which may be typed in upper or lower case.
type choice struct {
	value   *string
	allowed []string
}

// choiceFlag adds such a flag. whenBare is what it means without a value, or "" if it needs one.
func choiceFlag(cmd *cobra.Command, value *string, name, shorthand, whenBare, usage string, allowed ...string) {
	flag := cmd.Flags().VarPF(choice{value, allowed}, name, shorthand, usage)
	flag.NoOptDefVal = whenBare
	completeFlag(cmd, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(value string) error {
	i := slices.IndexFunc(c.allowed, func(allowed string) bool { return strings.EqualFold(allowed, value) })
	if i < 0 {
		return errors.New("must be one of " + strings.Join(c.allowed, ", "))
	}
	*c.value = c.allowed[i]
	return nil
}

const (
	formatJSON = "json"
	formatYAML = "yaml"
	// formatMarkdown is for diff alone.
	formatMarkdown = "markdown"
)

func outputFlag(cmd *cobra.Command, format *string, usage string) {
	choiceFlag(cmd, format, "output", "o", "", usage, formatJSON, formatYAML)
}

// printAs prints a value as JSON or YAML.
func printAs(w io.Writer, format string, value any) error {
	if format == formatJSON {
		return printJSON(w, value)
	}
	return printYAML(w, value)
}

func printJSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, message.Escape(text.String()))
	return err
}

// printYAML uses kubectl's own YAML library, which quotes whatever kubectl would not read back as text.
// A value that the library cannot print safely is printed as JSON, which is YAML too.
func printYAML(w io.Writer, value any) error {
	generic, err := toGeneric(value)
	if err != nil {
		return err
	}
	// The library does not quote the key <<, which would read back as a merge.
	if hasMergeKey(generic) {
		return printJSON(w, value)
	}
	text, err := yaml.Marshal(generic)
	if err != nil {
		return fmt.Errorf("encoding YAML: %w", err)
	}
	// Nor does it escape the characters that reverse the direction of text on a terminal.
	if bytes.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && message.Unsafe(r) }) {
		return printJSON(w, value)
	}
	_, err = w.Write(text)
	return err
}

func hasMergeKey(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasMergeKey)
	case map[string]any:
		for key, field := range value {
			if key == "<<" || hasMergeKey(field) {
				return true
			}
		}
	}
	return false
}

// toGeneric returns an object as maps and lists, with its integers exact.
func toGeneric(value any) (map[string]any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var generic map[string]any
	err = kubejson.Unmarshal(data, &generic)
	return generic, err
}

// printManifest prints a Bundle as it would be kept in Git.
func printManifest(w io.Writer, format string, b *v1alpha1.Bundle) error {
	object, err := manifestOf(b)
	if err != nil {
		return err
	}
	return printAs(w, format, object)
}

// printManifests is printManifest for a list.
func printManifests(w io.Writer, format string, bundles []*v1alpha1.Bundle) error {
	var objects []map[string]any
	for _, b := range bundles {
		object, err := manifestOf(b)
		if err != nil {
			return err
		}
		objects = append(objects, object)
	}
	return printAs(w, format, list(objects))
}

func manifestOf(b *v1alpha1.Bundle) (map[string]any, error) {
	typed := hub.Typed(b)
	object, err := toGeneric(typed)
	if err != nil {
		return nil, err
	}
	manifest.Clean(typed.GroupVersionKind().GroupKind(), object)
	spec := manifest.Map(object, "spec")
	if len(manifest.Map(spec, "drift")) == 0 {
		delete(spec, "drift")
	}
	return object, nil
}

// list wraps objects as kubectl does.
func list[Item any](items []Item) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": append([]Item{}, items...)}
}
