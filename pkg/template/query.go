package template

import (
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

// maxQueryBytes bounds a query with its variables filled in.
const maxQueryBytes = 16 << 10

// CheckQuery returns what is wrong with the expressions in a query.
func CheckQuery(meter *budget.Meter, query string) error {
	for segment, err := range split(query) {
		if err == nil && segment.expression {
			err = checkExpression(meter, segment.text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Query fills in the expressions of some PromQL for a member. No value can end the string that it stands in.
func Query(meter *budget.Meter, query string, member Member) (string, error) {
	var filled strings.Builder
	for segment, err := range split(query) {
		if err != nil {
			return "", err
		}
		if !segment.expression {
			filled.WriteString(segment.text)
			continue
		}
		value, _, err := evaluate(meter, segment.text, member)
		if err != nil {
			return "", describeFailure(segment.text, false, err)
		}
		for _, c := range []byte(format(value)) {
			if needsNoEscape(c) {
				filled.WriteByte(c)
			} else {
				fmt.Fprintf(&filled, `\x%02x`, c)
			}
			if filled.Len() > maxQueryBytes {
				return "", fmt.Errorf("with its variables, the query is longer than %d KiB", maxQueryBytes>>10)
			}
		}
	}
	return filled.String(), nil
}

// needsNoEscape reports whether a byte can stand for itself in any PromQL string.
func needsNoEscape(c byte) bool {
	letter := ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z')
	digit := '0' <= c && c <= '9'
	return letter || digit || c == '_' || c == '-' || c == '.'
}
