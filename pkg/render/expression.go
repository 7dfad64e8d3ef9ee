package render

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"
)

const (
	maxExpressionLength = 1024
	// maxExpressions is how many different expressions a Bundle may have.
	maxExpressions = 256
	// costLimit is small because every expression runs once for every member.
	costLimit = 10_000
)

var (
	celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
		text := cel.MapType(cel.StringType, cel.StringType)
		return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv().Extend(
			cel.Variable("cluster.name", cel.StringType),
			cel.Variable("cluster.labels", text),
			cel.Variable("cluster.annotations", text),
		)
	})
	// compiled lets the many Bundles that have the same expression share its program.
	compiled = lru.New(4096)

	scalarTypes = []*cel.Type{cel.StringType, cel.IntType, cel.UintType, cel.DoubleType, cel.BoolType, cel.DynType}
)

// expression is what stands between ${{ and }}.
type expression struct {
	source  string
	program cel.Program
}

func compileExpression(source string) (*expression, error) {
	cached, _ := compiled.Get(source)
	if e, ok := cached.(*expression); ok {
		return e, nil
	}
	if len(source) > maxExpressionLength {
		return nil, fmt.Errorf("an expression may be at most %d bytes long", maxExpressionLength)
	}
	env, err := celEnvironment()
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	ast, issues := env.Compile(source)
	if errs := issues.Errors(); len(errs) > 0 {
		return nil, fmt.Errorf("${{ %s }}: %s; the variables are cluster.name, cluster.labels and cluster.annotations", source, errs[0].Message)
	}
	if !slices.ContainsFunc(scalarTypes, ast.OutputType().IsExactType) {
		return nil, fmt.Errorf("${{ %s }}: %w", source, notScalar(ast.OutputType().String()))
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	if err != nil {
		return nil, fmt.Errorf("${{ %s }}: %w", source, err)
	}
	e := &expression{source: source, program: program}
	compiled.Add(source, e)
	return e, nil
}

func notScalar(typeName string) error {
	return fmt.Errorf("must yield a string, a number or a bool, not %s", typeName)
}

// evaluate returns a string, an int64, a float64 or a bool.
func (e *expression) evaluate(member Member) (any, error) {
	result, _, err := e.program.Eval(map[string]any{
		"cluster.name":        member.Name,
		"cluster.labels":      newSortedMap(member.Labels),
		"cluster.annotations": newSortedMap(member.Annotations),
	})
	if err != nil {
		return nil, err
	}
	switch value := result.(type) {
	case types.String, types.Int, types.Bool:
		return value.Value(), nil
	case types.Uint:
		if value <= math.MaxInt64 {
			return int64(value), nil
		}
	case types.Double:
		if number := float64(value); !math.IsNaN(number) && !math.IsInf(number, 0) {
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
