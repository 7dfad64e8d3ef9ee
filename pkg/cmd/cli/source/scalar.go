package source

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	errTag       = errors.New("has a YAML tag that Kubernetes does not know; render it first, or quote a value that begins with an exclamation mark")
	errNotJSON   = errors.New("infinity and not-a-number do not exist in Kubernetes; put the value in quotes")
	errPrecision = errors.New("the number is too large to keep its exact value; put it in quotes")

	decimal = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)
)

// scalar returns a value as kubectl reads it, which is by the rules of YAML 1.1:
// yes is true and 0644 is octal. The parser's own reading is that of YAML 1.2.
func scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 {
		return plain(node.Value)
	}
	if node.Style&yaml.TaggedStyle == 0 {
		return node.Value, nil
	}
	switch node.Tag {
	case "!!str", "!!timestamp":
		return node.Value, nil
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(node.Value)
		if err != nil || !utf8.Valid(data) {
			return nil, errors.New("!!binary must hold text; to keep the base64, remove the tag")
		}
		return string(data), nil
	case "!!int", "!!float", "!!bool", "!!null":
		value, err := plain(node.Value)
		if _, isText := value.(string); isText {
			return nil, fmt.Errorf("the value is not a valid %s", node.Tag[2:])
		}
		return value, err
	}
	return nil, errTag
}

func plain(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
		return true, nil
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
		return false, nil
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, errNotJSON
	}
	if !strings.ContainsRune("+-.0123456789", rune(text[0])) {
		return text, nil
	}
	digits := text
	if text[0] != '.' {
		digits = strings.ReplaceAll(text, "_", "")
	}
	if integer, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return integer, nil
	}
	if unsigned, err := strconv.ParseUint(digits, 0, 64); err == nil {
		digits = strconv.FormatUint(unsigned, 10)
	}
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || text[0] != '.' && !decimal.MatchString(digits) {
		return text, nil
	}
	// Generated schemas have bounds such as 9223372036854776000, which do come back as written.
	if integer, ok := new(big.Int).SetString(digits, 10); ok && math.Abs(number) > 1<<53 &&
		integer.String() != strconv.FormatFloat(number, 'f', -1, 64) {
		return nil, errPrecision
	}
	return number, nil
}

// spelledAsJSON reports whether a number or a boolean is written the way it prints.
func spelledAsJSON(text string, value any) bool {
	if number, ok := value.(float64); ok {
		// kubectl prints a key with the precision of a float32.
		return text == strconv.FormatFloat(number, 'g', -1, 32)
	}
	return value != nil && text == fmt.Sprint(value)
}
