package files

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// maxAliasBytes bounds what the aliases of the whole input stand for. No Bundle holds more.
	maxAliasBytes = 8 << 20
	// nodeBytes is about what a value takes in JSON beside its text.
	nodeBytes = 4
)

var (
	errTag = errors.New("has a YAML tag that Kubernetes does not know; " +
		"render it first, or quote a value that begins with an exclamation mark")
	errBinary    = errors.New("!!binary must hold text; to keep the base64, remove the tag")
	errNotJSON   = errors.New("infinity and not-a-number do not exist in Kubernetes; put the value in quotes")
	errPrecision = errors.New("the number is too large to keep its exact value; put it in quotes")

	knownTags = []string{"!!map", "!!seq", "!!str", "!!timestamp", "!!binary", "!!int", "!!float", "!!bool", "!!null"}
)

// checker refuses, with its line, what kubectl would silently read otherwise than its author meant it.
type checker struct {
	file        string
	aliasBudget *int
	// alias is the outermost alias that is being followed.
	alias *yaml.Node
	// forKustomize is true if kustomize reads the file, which takes keys and merges as YAML means them.
	forKustomize bool
}

// CheckForKustomize refuses what is ambiguous in a document that kustomize is to read.
func CheckForKustomize(file string, document Document) error {
	c := checker{file: file, aliasBudget: new(maxAliasBytes), forKustomize: true}
	return c.check(document.Node, 0)
}

func (c *checker) at(node *yaml.Node) Position {
	return Position{File: c.file, Line: node.Line}
}

func (c *checker) check(node *yaml.Node, depth int) error {
	if c.alias != nil {
		*c.aliasBudget -= nodeBytes + len(node.Value)
		if *c.aliasBudget < 0 {
			return aliasError(c.at(c.alias))
		}
	}
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(knownTags, node.Tag) {
		return c.at(node).Errorf("%w", errTag)
	}
	switch node.Kind {
	case yaml.ScalarNode:
		if err := checkScalar(node); err != nil {
			return c.at(node).Errorf("%w", err)
		}
		return nil
	case yaml.AliasNode:
		if c.alias == nil {
			c.alias = node
			defer func() { c.alias = nil }()
		}
		return c.check(node.Alias, depth)
	}
	// This also ends an anchor that contains itself.
	if depth >= manifest.MaxDepth {
		return c.at(node).Errorf("%w", manifest.ErrTooDeep)
	}
	for _, child := range node.Content {
		if err := c.check(child, depth+1); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode {
		return c.checkKeys(node, depth)
	}
	return nil
}

func aliasError(at Position) error {
	return at.Errorf("aliases expand to more than %d MiB, which no Bundle can hold", maxAliasBytes>>20)
}

func checkScalar(node *yaml.Node) error {
	if node.Tag == "!!str" {
		return nil
	}
	var value any
	if node.Decode(&value) != nil {
		// The library's error would quote the value.
		return errors.New("the value is not a valid " + strings.TrimPrefix(node.Tag, "!!"))
	}
	switch value := value.(type) {
	case string:
		if !utf8.ValidString(value) {
			return errBinary
		}
	case uint64:
		return checkNumber(node.Value, float64(value))
	case float64:
		return checkNumber(node.Value, value)
	}
	return nil
}

func checkNumber(text string, number float64) error {
	if math.IsInf(number, 0) || math.IsNaN(number) {
		return errNotJSON
	}
	integer, isInteger := new(big.Int).SetString(strings.ReplaceAll(text, "_", ""), 10)
	if !isInteger || integer.IsInt64() {
		return nil
	}
	// Generated schemas have bounds such as 9223372036854776000, which do come back as written.
	if integer.String() != strconv.FormatFloat(number, 'f', -1, 64) {
		return errPrecision
	}
	return nil
}

func (c *checker) checkKeys(mapping *yaml.Node, depth int) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if key.Tag == "!!merge" {
			if err := c.checkMerge(mapping.Content[:i], key, mapping.Content[i+1]); err != nil {
				return err
			}
			continue
		}
		if err := c.checkKey(key); err != nil {
			return err
		}
		name := resolved(key).Value
		line, twice := lines[name]
		beginsObject := depth == 0 && (name == "apiVersion" || name == "kind")
		switch {
		case twice && beginsObject:
			return c.at(key).Errorf("%s was already given on line %d; put a line of --- between objects", name, line)
		case twice:
			return c.at(key).Errorf("the key %q was already given on line %d; remove one", name, line)
		}
		lines[name] = key.Line
	}
	return nil
}

// checkMerge refuses a << that brings in another value for a key above it.
// YAML lets that key win, but kubectl lets the merge win.
func (c *checker) checkMerge(above []*yaml.Node, key, merged *yaml.Node) error {
	if len(above) == 0 || c.forKustomize {
		return nil
	}
	var earlier, brought map[string]any
	onlyMerge := yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, merged}}
	if onlyMerge.Decode(&brought) != nil {
		return c.at(key).Errorf("<< takes a map or a list of maps")
	}
	onlyAbove := yaml.Node{Kind: yaml.MappingNode, Content: above}
	if onlyAbove.Decode(&earlier) != nil {
		return c.at(key).Errorf("a map may have only one <<; give it a list")
	}
	for name, value := range brought {
		if other, has := earlier[name]; has && !reflect.DeepEqual(other, value) {
			return c.at(key).Errorf("<< brings in %q, which is set above it, and tools disagree on which wins; "+
				"put << first", name)
		}
	}
	return nil
}

func (c *checker) checkKey(node *yaml.Node) error {
	key := resolved(node)
	switch {
	case key.Kind != yaml.ScalarNode:
		return c.at(node).Errorf("a key must be text; if this is a {{ template }}, render it first or quote it")
	case key.Style != 0:
		return nil
	case strings.ContainsFunc(key.Value, isOddSpace):
		return c.at(node).Errorf("a key has a non-breaking or invisible space, as text from a web page does; " +
			"type it again")
	case c.forKustomize:
		return nil
	case key.Tag == "!!str" && len(key.Value) > len("yes"):
		// Of the words that are text to this parser, kubectl misreads only yes, no, on, off, y and n.
		return nil
	}
	var read map[string]int
	if kubeyaml.Unmarshal([]byte(key.Value+": 0"), &read) != nil {
		return c.at(node).Errorf("kubectl cannot read the key %s; put it in quotes", key.Value)
	}
	for name := range read {
		if name != key.Value {
			return c.at(node).Errorf("kubectl would read the key %s as %s; put it in quotes", key.Value, name)
		}
	}
	return nil
}

func isOddSpace(r rune) bool {
	switch r {
	case '\u00a0', '\u202f', '\u3000', '\ufeff':
		return true
	}
	return '\u2000' <= r && r <= '\u200b'
}

// resolved returns the node that an alias stands for, and any other as it is.
func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
