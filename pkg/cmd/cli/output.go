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

// choice is a flag with a few possible values, in any case.
type choice struct {
	value   *string
	allowed []string
}

func choiceFlag(cmd *cobra.Command, value *string, name, shorthand, whenBare, usage string, allowed ...string) {
	cmd.Flags().VarPF(choice{value, allowed}, name, shorthand, usage).NoOptDefVal = whenBare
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
)

func outputFlag(cmd *cobra.Command, format *string, usage string) {
	choiceFlag(cmd, format, "output", "o", "", usage, formatJSON, formatYAML)
}

// printAs prints a value as JSON or YAML.
func printAs(w io.Writer, format string, value any) error {
	if format == formatJSON {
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
	// kubectl's own YAML library quotes whatever kubectl would not read back as text.
	generic, err := toGeneric(value)
	if err != nil {
		return err
	}
	// It leaves a key << bare, which would read back as a merge. JSON is YAML too.
	if hasMergeKey(generic) {
		return printAs(w, formatJSON, value)
	}
	text, err := yaml.Marshal(generic)
	if err != nil {
		return fmt.Errorf("encoding YAML: %w", err)
	}
	// It also leaves as they are the characters that turn a line around.
	if bytes.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && message.Unsafe(r) }) {
		return printAs(w, formatJSON, value)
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
func toGeneric(value any) (generic map[string]any, err error) {
	data, err := json.Marshal(value)
	if err == nil {
		err = kubejson.Unmarshal(data, &generic)
	}
	return generic, err
}

// printManifest prints a Bundle as it would be kept in Git.
func printManifest(w io.Writer, format string, b *v1alpha1.Bundle) error {
	object, err := toGeneric(hub.Typed(b))
	if err != nil {
		return err
	}
	manifest.Clean(hub.Typed(b).GroupVersionKind().GroupKind(), object)
	if spec := manifest.Map(object, "spec"); len(manifest.Map(spec, "drift")) == 0 {
		delete(spec, "drift")
	}
	return printAs(w, format, object)
}

// list wraps objects as kubectl does.
func list[Item any](items []Item) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": append([]Item{}, items...)}
}
