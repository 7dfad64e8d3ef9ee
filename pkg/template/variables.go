package template

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

const (
	opening = "${{"
	closing = "}}"
	// segmentWork is what each place with an expression is charged.
	segmentWork = 32
)

var (
	errUnclosed     = errors.New("has a ${{ without its }}; write $${{ for a literal ${{")
	errSecretSyntax = errors.New("has a ${{ that does not begin a valid expression; write $${{ for a literal ${{")
)

// segment is a piece of a string: literal text, or the source of an expression.
type segment struct {
	text       string
	expression bool
	// whole is true if the string has no other segment.
	whole bool
}

// split returns the segments of a string. An error is the last that it returns.
func split(text string) iter.Seq2[segment, error] {
	return func(yield func(segment, error) bool) {
		rest := text
		for rest != "" {
			var next segment
			before, after, found := strings.Cut(rest, opening)
			literal, escaped := strings.CutSuffix(before, "$")
			switch {
			case !found:
				next = segment{text: rest}
				rest = ""
			case escaped:
				next = segment{text: literal + opening}
				rest = after
			case before != "":
				next = segment{text: before}
				rest = rest[len(before):]
			default:
				end := expressionEnd(after)
				if end < 0 {
					yield(segment{}, errUnclosed)
					return
				}
				whole := len(opening)+end+len(closing) == len(text)
				next = segment{text: strings.TrimSpace(after[:end]), expression: true, whole: whole}
				rest = after[end+len(closing):]
			}
			if !yield(next, nil) {
				return
			}
		}
	}
}

// expressionEnd finds the first }} that is in neither a string nor a map literal.
func expressionEnd(text string) int {
	depth := 0
	var quote byte // The character that opened the string that the loop is in, or 0.
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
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

// expressionSet checks the expressions of one Bundle, each once.
type expressionSet struct {
	meter *budget.Meter
	// try is a further check of each expression. It may be nil.
	try     func(source string) error
	checked sets.Set[string]
}

// scan returns the expressions in an object or a patch, and whether
// substitution would change it. With secret set, an error quotes nothing: what
// looks like a broken expression may be part of a password.
func (s *expressionSet) scan(document any, secret bool) (used []string, changes bool, _ error) {
	seen := sets.New[string]()
	_, err := rewrite(document, func(text string) (any, error) {
		changes = true
		if err := s.meter.Charge(segmentWork * strings.Count(text, opening)); err != nil {
			return nil, err
		}
		for segment, err := range split(text) {
			if err == nil && segment.expression && !seen.Has(segment.text) {
				// Without a copy, the expression would keep the whole text in memory.
				source := strings.Clone(segment.text)
				used = append(used, source)
				err = s.check(source, secret)
				seen.Insert(source)
			}
			if err != nil {
				return nil, err
			}
		}
		return text, nil
	})
	if err != nil {
		return nil, false, err
	}
	return used, changes, nil
}

func (s *expressionSet) check(source string, secret bool) error {
	if s.checked.Has(source) {
		return nil
	}
	if s.checked.Len() >= maxExpressions {
		return fmt.Errorf("a Bundle may have at most %d different expressions", maxExpressions)
	}
	if err := checkExpression(s.meter, source); err != nil {
		if secret {
			return errSecretSyntax
		}
		return err
	}
	if s.checked == nil {
		s.checked = sets.New[string]()
	}
	s.checked.Insert(source)
	if s.try != nil {
		return describeFailure(source, secret, s.try(source))
	}
	return nil
}

// describeFailure names the expression that failed, unless it is in a Secret. It returns nil for nil.
func describeFailure(source string, secret bool, err error) error {
	switch {
	case err == nil:
		return nil
	case secret:
		return fmt.Errorf("an expression: %w", err)
	}
	return fmt.Errorf("%s: %w", quote(source), err)
}

// variables holds the values of expressions for one member.
type variables struct {
	member Member
	work   *work
	values map[string]evaluated
	// held counts the bytes of all values.
	held int
	// written counts the bytes that substitution has put into the present object.
	written int
}

type evaluated struct {
	value any
	// digest is of the value and its type.
	digest [sha256.Size]byte
}

// writeValues evaluates expressions and writes their values in a form that no other values have.
func (v *variables) writeValues(to io.Writer, expressions []string, secret bool) error {
	if err := v.work.charge(sha256.Size * len(expressions)); err != nil {
		return err
	}
	for _, source := range expressions {
		result, known := v.values[source]
		if !known {
			value, work, err := evaluate(v.work.meter, source, v.member)
			err = cmp.Or(v.work.count(work), err)
			if err != nil {
				return describeFailure(source, secret, err)
			}
			text := fmt.Appendf(nil, "%T:%v", value, value)
			v.held += len(text)
			if v.held > maxGrowth {
				return errTooLarge
			}
			if v.values == nil {
				v.values = map[string]evaluated{}
			}
			result = evaluated{value, sha256.Sum256(text)}
			v.values[source] = result
		}
		_, _ = to.Write(result.digest[:]) // The writer is a hash, which never fails.
	}
	return nil
}

// substitute rewrites an object or a patch in place. Its expressions must have been through writeValues.
func (v *variables) substitute(document any) error {
	if _, err := rewrite(document, v.expand); err != nil {
		return err
	}
	return nil
}

func (v *variables) expand(text string) (any, error) {
	if err := v.work.charge(segmentWork * strings.Count(text, opening)); err != nil {
		return nil, err
	}
	var expanded strings.Builder
	for segment, err := range split(text) {
		if err != nil {
			return nil, err
		}
		if !segment.expression {
			expanded.WriteString(segment.text)
			continue
		}
		value := v.values[segment.text].value
		formatted := format(value)
		v.written += len(formatted)
		if v.written > maxGrowth {
			return nil, errTooLarge
		}
		if err := v.work.meter.Charge(len(formatted)); err != nil {
			return nil, err
		}
		if segment.whole {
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
