package expression

import (
	"regexp/syntax"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

// Checking types cannot be interrupted. Its time grows with the cube of how deeply
// a type nests, and doubles with each map whose key is itself a computed map.
const (
	maxWrappers     = 32
	maxComputedKeys = 3
	// maxPatternBytes bounds a compiled regular expression. A repetition is compiled as that many copies.
	maxPatternBytes = 1 << 20
)

var wrappingFunctions = []string{"of", "ofNonZeroValue", "type"}

// checkShape refuses a parsed expression that would take long to check.
func checkShape(parsed *ast.AST) (err error) {
	var wrappers, computedKeys int
	computed := func(e ast.Expr) bool { return e.Kind() != ast.LiteralKind }
	hasComputedKey := func(entry ast.EntryExpr) bool { return computed(entry.AsMapEntry().Key()) }
	hasComputedValue := func(entry ast.EntryExpr) bool { return computed(entry.AsMapEntry().Value()) }
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ListKind:
			if slices.ContainsFunc(e.AsList().Elements(), computed) {
				wrappers++
			}
		case ast.MapKind:
			entries := e.AsMap().Entries()
			if slices.ContainsFunc(entries, hasComputedKey) {
				computedKeys++
			} else if slices.ContainsFunc(entries, hasComputedValue) {
				wrappers++
			}
		case ast.CallKind:
			call := e.AsCall()
			if slices.Contains(wrappingFunctions, call.FunctionName()) || call.FunctionName() == mapInsert {
				wrappers++
			} else if isPatternFunction(call.FunctionName()) && err == nil {
				err = checkPatterns(call)
			}
		}
	}))
	switch {
	case wrappers > maxWrappers:
		return budget.Exceeded("an expression may put computed values into at most %d lists, maps and optionals",
			maxWrappers)
	case computedKeys > maxComputedKeys:
		return budget.Exceeded("an expression may have at most %d maps with computed keys", maxComputedKeys)
	}
	return err
}

func isPatternFunction(name string) bool {
	return name == "matches" || name == "find" || name == "findAll"
}

// checkPatterns refuses a regular expression that is too large. It looks at every constant argument, because
// CEL's checker compiles the first argument even if that is the text to search.
func checkPatterns(call ast.CallExpr) error {
	for i, argument := range call.Args() {
		text, constant := argument.AsLiteral().(types.String)
		if !constant {
			continue
		}
		size, err := patternBytes(string(text))
		if err != nil && call.IsMemberFunction() && i == 0 {
			return err
		}
		if size > maxPatternBytes {
			return budget.Exceeded(
				"a regular expression may take at most %d MiB once compiled; use smaller counts in {}",
				maxPatternBytes>>20)
		}
	}
	return nil
}

// patternBytes estimates the size of a regular expression once it is compiled.
func patternBytes(pattern string) (int, error) {
	const instruction, perRune = 64, 8
	var size func(*syntax.Regexp) int
	size = func(r *syntax.Regexp) int {
		total := instruction + perRune*len(r.Rune)
		if r.Op == syntax.OpLiteral {
			total = instruction * len(r.Rune)
		}
		for _, sub := range r.Sub {
			total += size(sub)
		}
		return total * max(1, r.Min, r.Max)
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0, err
	}
	return size(parsed), nil
}
