package template

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest/expression"
)

const (
	maxExpressionLength = 1024
	// maxExpressions is how many different expressions a Bundle may have.
	maxExpressions = 256
)

var (
	// The limits are small because every expression runs once for every member.
	language = expression.NewLanguage(expression.Limits{Cost: 10_000, Bytes: 4 << 20},
		cel.Variable("cluster.name", cel.StringType),
		cel.Variable("cluster.labels", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("cluster.annotations", cel.MapType(cel.StringType, cel.StringType)),
	)

	scalarTypes = []*cel.Type{cel.StringType, cel.IntType, cel.UintType, cel.DoubleType, cel.BoolType, cel.DynType}
)

// checkExpression returns what is wrong with the source that stands between ${{ and }}.
func checkExpression(meter *budget.Meter, source string) error {
	if len(source) > maxExpressionLength {
		return fmt.Errorf("an expression may be at most %d bytes long", maxExpressionLength)
	}
	output, err := language.Check(meter, source)
	if syntax, ok := errors.AsType[*expression.SyntaxError](err); ok {
		err = fmt.Errorf("%s; the variables are cluster.name, cluster.labels and cluster.annotations", syntax.Message)
	} else if err == nil && !slices.ContainsFunc(scalarTypes, output.IsExactType) {
		err = notScalar(output.String())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", quote(source), err)
	}
	return nil
}

// quote shows an expression in a message. It shortens a long one, so that the message can still say what is wrong.
func quote(source string) string {
	const shown = 120
	if len(source) > shown {
		source = strings.ToValidUTF8(source[:shown], "") + "..."
	}
	return "${{ " + source + " }}"
}

func notScalar(typeName string) error {
	return fmt.Errorf("must yield a string, a number or a bool, not %s", typeName)
}

// evaluate returns a string, an int64, a float64 or a bool, and the work that it took.
func evaluate(meter *budget.Meter, source string, member Member) (value any, work int, err error) {
	result, work, err := language.Eval(meter, source, map[string]any{
		"cluster.name":        member.Name,
		"cluster.labels":      newSortedMap(member.Labels),
		"cluster.annotations": newSortedMap(member.Annotations),
	})
	if err == nil {
		value, err = scalarOf(result)
	}
	return value, work, err
}

func scalarOf(result ref.Val) (any, error) {
	switch value := result.(type) {
	case types.String, types.Int, types.Bool:
		return value.Value(), nil
	case types.Uint:
		if value <= math.MaxInt64 {
			return int64(value), nil
		}
	case types.Double:
		number := float64(value)
		if !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number, nil
		}
	default:
		return nil, notScalar(result.Type().TypeName())
	}
	return nil, errors.New("yields a number that is out of range")
}

// sortedMap iterates in the order of its keys. In Go's random order, an
// expression that loops over labels would change the object at every render.
type sortedMap struct {
	traits.Mapper
	entries map[string]string
}

func newSortedMap(entries map[string]string) sortedMap {
	return sortedMap{Mapper: types.NewStringStringMap(types.DefaultTypeAdapter, entries), entries: entries}
}

// Iterator returns the keys in order.
func (m sortedMap) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, slices.Sorted(maps.Keys(m.entries))).Iterator()
}
