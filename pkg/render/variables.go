package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	opening = "${{"
	closing = "}}"
)

var (
	errUnclosed     = errors.New("has a ${{ without its }}; write $${{ for a literal ${{")
	errSecretSyntax = errors.New("has a ${{ that does not begin a valid expression; write $${{ for a literal ${{")
)

// segment is a piece of a string: literal text, or the source of an expression.
type segment struct {
	text       string
	expression bool
}

func split(text string) ([]segment, error) {
	var segments []segment
	for text != "" {
		before, after, found := strings.Cut(text, opening)
		if !found {
			return append(segments, segment{text: text}), nil
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			segments, text = append(segments, segment{text: literal + opening}), after
			continue
		}
		if before != "" {
			segments = append(segments, segment{text: before})
		}
		end := expressionEnd(after)
		if end < 0 {
			return nil, errUnclosed
		}
		segments = append(segments, segment{text: strings.TrimSpace(after[:end]), expression: true})
		text = after[end+len(closing):]
	}
	return segments, nil
}

// expressionEnd finds the first }} that is in neither a string nor a map literal.
func expressionEnd(text string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case strings.HasPrefix(text[i:], closing):
			return i
		}
	}
	return -1
}

// valueError says where in an object a value is at fault.
type valueError struct {
	// path is empty or begins with "." or "[".
	path string
	err  error
}

func (e *valueError) Error() string { return strings.TrimPrefix(e.path, ".") + ": " + e.err.Error() }
func (e *valueError) Unwrap() error { return e.err }

// rewrite replaces, in place, each string that has a ${{ with what visit makes
// of it. It goes in the order of the keys, so that the first error is always the same.
func rewrite(value any, visit func(string) (any, error)) (any, *valueError) {
	switch value := value.(type) {
	case string:
		if !strings.Contains(value, opening) {
			break
		}
		replacement, err := visit(value)
		if err != nil {
			return nil, &valueError{err: err}
		}
		return replacement, nil
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			replacement, err := rewrite(value[key], visit)
			if err != nil {
				return nil, &valueError{path: "." + key + err.path, err: err.err}
			}
			value[key] = replacement
		}
	case []any:
		for i := range value {
			replacement, err := rewrite(value[i], visit)
			if err != nil {
				return nil, &valueError{path: "[" + strconv.Itoa(i) + "]" + err.path, err: err.err}
			}
			value[i] = replacement
		}
	}
	return value, nil
}

// expressionSet compiles the expressions of one Bundle, each once.
type expressionSet struct {
	bySource map[string]*expression
}

// scan returns the expressions in an object or a patch, and whether
// substitution would change it. With secret set, an error quotes nothing: what
// looks like a broken expression may be part of a password.
func (s *expressionSet) scan(document any, secret bool) (used []*expression, changes bool, _ error) {
	_, err := rewrite(document, func(text string) (any, error) {
		changes = true
		segments, err := split(text)
		if err != nil {
			return nil, err
		}
		for _, segment := range segments {
			if !segment.expression {
				continue
			}
			e, err := s.compile(segment.text, secret)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(used, e) {
				used = append(used, e)
			}
		}
		return text, nil
	})
	if err != nil {
		return nil, false, err
	}
	return used, changes, nil
}

func (s *expressionSet) compile(source string, secret bool) (*expression, error) {
	if e := s.bySource[source]; e != nil {
		return e, nil
	}
	if len(s.bySource) >= maxExpressions {
		return nil, fmt.Errorf("a Bundle may have at most %d different expressions", maxExpressions)
	}
	e, err := compileExpression(source)
	switch {
	case err != nil && secret:
		return nil, errSecretSyntax
	case err != nil:
		return nil, err
	case s.bySource == nil:
		s.bySource = map[string]*expression{}
	}
	s.bySource[source] = e
	return e, nil
}

// variables holds the values of expressions for one member.
type variables struct {
	member Member
	values map[string]any
	// written counts the bytes that substitution has produced.
	written int
}

// appendValues evaluates expressions and appends their values in a form that no other values have.
// With secret set, an error does not quote the expression.
func (v *variables) appendValues(to []byte, expressions []*expression, secret bool) ([]byte, error) {
	for _, e := range expressions {
		value, known := v.values[e.source]
		if !known {
			var err error
			switch value, err = e.evaluate(v.member); {
			case err != nil && secret:
				return nil, fmt.Errorf("an expression: %w", err)
			case err != nil:
				return nil, fmt.Errorf("${{ %s }}: %w", e.source, err)
			}
			if v.values == nil {
				v.values = map[string]any{}
			}
			v.values[e.source] = value
		}
		to = fmt.Appendf(to, " %T:%#v", value, value)
	}
	return to, nil
}

// substitute rewrites an object or a patch in place. Its expressions must have been through appendValues.
func (v *variables) substitute(document any) error {
	if _, err := rewrite(document, v.expand); err != nil {
		return err
	}
	return nil
}

func (v *variables) expand(text string) (any, error) {
	segments, err := split(text)
	if err != nil {
		return nil, err
	}
	var expanded strings.Builder
	for _, segment := range segments {
		if !segment.expression {
			expanded.WriteString(segment.text)
			continue
		}
		value := v.values[segment.text]
		formatted := format(value)
		if v.written += len(formatted); v.written > maxGrowth {
			return nil, errTooLarge
		}
		if len(segments) == 1 {
			return value, nil
		}
		expanded.WriteString(formatted)
	}
	return expanded.String(), nil
}

func format(scalar any) string {
	switch value := scalar.(type) {
	case string:
		return value
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(scalar)
}
