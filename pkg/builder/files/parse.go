package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// Document is one YAML document, or one JSON value.
type Document struct {
	// Node is its tree, which knows the lines.
	*yaml.Node
	text   []byte
	isJSON bool
}

// Value returns the document as kubectl reads it.
func (d Document) Value() (value any, err error) {
	text := d.text
	if !d.isJSON {
		text, err = kubeyaml.YAMLToJSON(text)
		if err != nil {
			return nil, err
		}
	}
	err = kubejson.Unmarshal(text, &value)
	return value, err
}

// Parse returns the documents of a file that are not empty.
func Parse(file string, data []byte) ([]Document, error) {
	text, err := DecodeText(file, data)
	if err != nil {
		return nil, err
	}
	text = withoutHelmPreamble(text)
	namedJSON := strings.HasSuffix(strings.ToLower(file), ".json")
	start := bytes.TrimSpace(text)
	beginsLikeJSON := bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("["))
	if !namedJSON && !beginsLikeJSON {
		return parseYAML(file, text)
	}
	// YAML reads most JSON, but neither a stream of values nor an escaped surrogate pair.
	documents, jsonErr := parseJSON(file, text)
	if jsonErr == nil {
		return documents, nil
	}
	// Damaged JSON often is valid YAML with another meaning: a // comment becomes part of a key.
	if !namedJSON {
		if documents, err := parseYAML(file, text); err == nil {
			return documents, nil
		}
	}
	return nil, jsonErr
}

// separator is a line that begins a document. YAML allows it nowhere else, not even within a text.
var separator = regexp.MustCompile(`(?m)^---(\s|\z)`)

func parseYAML(file string, text []byte) ([]Document, error) {
	var documents []Document
	parts := split(text)
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for i := 0; ; i++ {
		var root yaml.Node
		err := decoder.Decode(&root)
		decoderEnded := errors.Is(err, io.EOF)
		partsEnded := i == len(parts)
		if decoderEnded && partsEnded {
			return documents, nil
		}
		// The decoder has found fewer documents than split has, or more.
		if decoderEnded || (err == nil && partsEnded) {
			return nil, Position{File: file}.Errorf("not valid YAML: put a line of --- between its documents")
		}
		if err != nil {
			return nil, syntaxError(file, text, err)
		}
		if len(root.Content) > 0 && root.Content[0].Tag != "!!null" {
			documents = append(documents, Document{Node: root.Content[0], text: parts[i]})
		}
	}
}

// contentLine is a line that is neither empty, nor a comment, nor a directive.
var contentLine = regexp.MustCompile(`(?m)^[ \t]*[^\s#%]`)

// split returns the text of each document, the empty ones included.
func split(text []byte) [][]byte {
	var parts [][]byte
	start := 0
	for _, found := range append(separator.FindAllIndex(text, -1), []int{len(text)}) {
		if part := text[start:found[0]]; contentLine.Match(part) {
			parts = append(parts, part)
		}
		start = found[0]
	}
	return parts
}

var (
	linePrefix    = regexp.MustCompile(`^line (\d+): `)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	unprintable   = regexp.MustCompile(`[\x{7f}-\x{84}\x{86}-\x{9f}\x{fffe}\x{ffff}]`)
)

// pasteFaults are what editors and web pages do to YAML. The parser stumbles on
// them up to a line away, and has no words for them.
var pasteFaults = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(^[ -]*|:)\x{a0}`), "replace the non-breaking space with a plain one"},
}

// syntaxError gives the parser's error a position, which it lacks for some faults and on line 1.
func syntaxError(file string, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	at := Position{File: file, Line: 1}
	if match := linePrefix.FindStringSubmatch(message); match != nil {
		at.Line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	} else if match := unknownAnchor.FindStringSubmatch(message); match != nil {
		at = positionAt(file, text, max(0, bytes.Index(text, []byte("*"+match[1]))))
		message = "an alias has no anchor; quote a value that begins with *"
	} else if found := unprintable.FindIndex(text); found != nil {
		at = positionAt(file, text, found[0])
	}
	near := Position{File: file}
	for line := range bytes.Lines(text) {
		near.Line++
		if near.Line < at.Line-1 || near.Line > at.Line+1 {
			continue
		}
		for _, fault := range pasteFaults {
			if fault.line.Match(line) {
				return near.Errorf("not valid YAML: %s", fault.advice)
			}
		}
	}
	return at.Errorf("not valid YAML: %s", message)
}

func parseJSON(file string, text []byte) ([]Document, error) {
	var documents []Document
	// This pass finds faults at their exact offset, and bounds the nesting for the next.
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			break
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, positionAt(file, text, int(syntax.Offset)-1).Errorf("not valid JSON: %w", err)
		}
		if err != nil {
			return nil, positionAt(file, text, len(bytes.TrimRight(text, "\n"))).Errorf("not valid JSON: %w", err)
		}
		documents = append(documents, Document{text: raw, isJSON: true})
	}
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	for i := range documents {
		node, err := p.node()
		if err != nil {
			return nil, Position{File: file, Line: p.line}.Errorf("not valid JSON: %w", err)
		}
		documents[i].Node = node
	}
	return documents, nil
}

// jsonParser builds from JSON the tree that the YAML parser would.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
}

func (p *jsonParser) node() (*yaml.Node, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	p.line += bytes.Count(p.text[p.offset:p.decoder.InputOffset()], []byte("\n"))
	p.offset = p.decoder.InputOffset()

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, err := p.node()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.decoder.Token()
	case string:
		node.Value = token
		node.Style = yaml.DoubleQuotedStyle
		node.Tag = "!!str"
	case json.Number:
		node.Value = token.String()
		node.Tag = "!!float"
	case bool:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// LineOf returns the line of the entry that some keys and indexes lead to, or else of the nearest thing around it.
func (d Document) LineOf(path ...string) int { return Object{node: d.Node}.position(path...).Line }
