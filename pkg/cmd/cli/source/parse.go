package source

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
)

// parse returns the documents of a file that are not empty, as trees that know their lines.
func parse(file string, data []byte) ([]*yaml.Node, error) {
	text, err := decodeText(file, data)
	if err != nil {
		return nil, err
	}
	text = withoutHelmPreamble(text)
	namedJSON := strings.HasSuffix(strings.ToLower(file), ".json")
	if start := bytes.TrimSpace(text); !namedJSON && !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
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

func parseYAML(file string, text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(file, text, err)
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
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
	message, at := strings.TrimPrefix(err.Error(), "yaml: "), Position{File: file, Line: 1}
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
		for _, fault := range pasteFaults {
			if at.Line-1 <= near.Line && near.Line <= at.Line+1 && fault.line.Match(line) {
				return near.errorf("not valid YAML: %s", fault.advice)
			}
		}
	}
	return at.errorf("not valid YAML: %s", message)
}

func parseJSON(file string, text []byte) ([]*yaml.Node, error) {
	// This pass finds faults at their exact offset, and bounds the nesting for the next.
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var syntax *json.SyntaxError
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			break
		} else if errors.As(err, &syntax) {
			return nil, positionAt(file, text, int(syntax.Offset)-1).errorf("not valid JSON: %w", err)
		} else if err != nil {
			return nil, positionAt(file, text, len(bytes.TrimRight(text, "\n"))).errorf("not valid JSON: %w", err)
		}
	}
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var documents []*yaml.Node
	for p.decoder.More() {
		document, err := p.node()
		if err != nil {
			return nil, Position{File: file, Line: p.line}.errorf("not valid JSON: %w", err)
		}
		documents = append(documents, document)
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
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value, node.Style, node.Tag = token.String(), yaml.TaggedStyle, "!!float"
	case bool:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
