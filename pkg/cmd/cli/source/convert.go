package source

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// maxAliasBytes bounds what the aliases of the whole input stand for. No Bundle holds more.
	maxAliasBytes = 8 << 20
	// nodeBytes is about what a value takes in JSON beside its text.
	nodeBytes = 4
)

// converter turns a document into the values of JSON.
type converter struct {
	file        string
	aliasBudget *int
	// alias is the outermost alias that is being expanded.
	alias *yaml.Node
	depth int
}

func (c *converter) at(node *yaml.Node) Position {
	return Position{File: c.file, Line: node.Line}
}

func (c *converter) value(node *yaml.Node) (any, error) {
	if c.alias != nil {
		if *c.aliasBudget -= nodeBytes + len(node.Value); *c.aliasBudget < 0 {
			return nil, aliasError(c.at(c.alias))
		}
	}
	if node.Kind == yaml.ScalarNode {
		value, err := scalar(node)
		if err != nil {
			return nil, c.at(node).errorf("%w", err)
		}
		return value, nil
	}
	if node.Kind == yaml.AliasNode {
		if c.alias == nil {
			c.alias = node
			defer func() { c.alias = nil }()
		}
		return c.value(node.Alias)
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!map" && node.Tag != "!!seq" {
		return nil, c.at(node).errorf("%w", errTag)
	}
	// This also ends an anchor that contains itself.
	if c.depth++; c.depth > manifest.MaxDepth {
		return nil, c.at(node).errorf("%w", manifest.ErrTooDeep)
	}
	defer func() { c.depth-- }()
	if node.Kind == yaml.MappingNode {
		return c.mapping(node)
	}
	list := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if list[i], err = c.value(item); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func aliasError(at Position) error {
	return at.errorf("aliases expand to more than %d MiB, which no Bundle can hold", maxAliasBytes>>20)
}

func (c *converter) mapping(node *yaml.Node) (map[string]any, error) {
	object := make(map[string]any, len(node.Content)/2)
	written := make(map[string]int, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		value, err := c.value(node.Content[i+1])
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if err := c.merge(object, keyNode, value); err != nil {
				return nil, err
			}
			continue
		}
		key, err := c.key(keyNode)
		if err != nil {
			return nil, err
		}
		if line, twice := written[key]; twice && c.depth == 1 && (key == "apiVersion" || key == "kind") {
			return nil, c.at(keyNode).errorf("%s was already given on line %d; put a line of --- between objects", key, line)
		} else if twice {
			return nil, c.at(keyNode).errorf("the key %q was already given on line %d; remove one", key, line)
		}
		object[key], written[key] = value, keyNode.Line
	}
	return object, nil
}

// merge adds the maps of a << key. Among them, the first to have a key wins.
func (c *converter) merge(object map[string]any, at *yaml.Node, value any) error {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	merged := map[string]bool{}
	for _, source := range sources {
		fields, ok := source.(map[string]any)
		if !ok {
			return c.at(at).errorf("<< takes a map or a list of maps")
		}
		for key, field := range fields {
			if merged[key] {
				continue
			}
			// YAML says that the earlier key wins; kubectl lets the merge win.
			if earlier, has := object[key]; has && !reflect.DeepEqual(earlier, field) {
				return c.at(at).errorf("<< brings in %q, which is set above it, and tools disagree on which wins; put << first", key)
			}
			object[key], merged[key] = field, true
		}
	}
	return nil
}

func (c *converter) key(node *yaml.Node) (string, error) {
	value, err := c.value(node)
	if err != nil {
		return "", err
	}
	text := resolved(node).Value
	switch value := value.(type) {
	case string:
		if node.Style == 0 && strings.IndexFunc(value, isOddSpace) >= 0 {
			return "", c.at(node).errorf("a key has a non-breaking or invisible space, as text from a web page does; type it again")
		}
		return value, nil
	case map[string]any, []any:
		return "", c.at(node).errorf("a key must be text; if this is a {{ template }}, render it first or quote it")
	}
	if !spelledAsJSON(text, value) {
		return "", c.at(node).errorf("kubectl would read the key %s as %v; put it in quotes", text, value)
	}
	return text, nil
}

func isOddSpace(r rune) bool {
	return r == '\u00a0' || r == '\u202f' || r == '\u3000' || r == '\ufeff' || '\u2000' <= r && r <= '\u200b'
}

// resolved returns the node that an alias stands for, and any other as it is.
func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
