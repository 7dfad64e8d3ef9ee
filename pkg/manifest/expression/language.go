// Package expression compiles and runs the CEL that users write. CEL checks its own cost limit only after each
// call, and by then one call can have built gigabytes. This package charges each call before it is made.
package expression

import (
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

const (
	// A program takes about programBytes, and bytesPerCharacter for its source. The cache holds cacheBytes of them.
	programBytes      = 32 << 10
	bytesPerCharacter = 256
	cacheBytes        = 32 << 20
	// workPerCharacter is what compiling is charged for each character of the source.
	workPerCharacter = 1 << 10
)

// Limits bound one evaluation.
type Limits struct {
	// Cost is in CEL's own units.
	Cost uint64
	// Bytes is how much all calls together may read and build.
	Bytes int
}

// Language is Kubernetes' CEL with some variables. It is safe for concurrent use. Its users keep
// only the source of an expression, so that all programs in memory are in its cache, which is bounded.
type Language struct {
	limits Limits
	setUp  func() (*environmentWithBindings, error)

	mu       sync.Mutex
	programs *lru.Cache
	cached   int
}

type environmentWithBindings struct {
	*cel.Env
	bindings map[string]*functions.Overload
}

type program struct {
	cel.Program
	output *cel.Type
}

// SyntaxError says why an expression does not compile.
type SyntaxError struct {
	Column  int
	Message string
}

// Error gives the column and the message.
func (e *SyntaxError) Error() string { return fmt.Sprintf("column %d: %s", e.Column, e.Message) }

// NewLanguage returns a language. The work of setting it up is left to its first use.
func NewLanguage(limits Limits, variables ...cel.EnvOption) *Language {
	setUp := sync.OnceValues(func() (*environmentWithBindings, error) { return newEnvironment(variables) })
	l := &Language{limits: limits, setUp: setUp}
	l.programs = lru.NewWithEvictionFunc(0, func(source lru.Key, _ any) { l.cached -= programSize(source.(string)) })
	return l
}

func programSize(source string) int { return programBytes + bytesPerCharacter*len(source) }

func newEnvironment(variables []cel.EnvOption) (*environmentWithBindings, error) {
	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	env, err := base.StoredExpressionsEnv().Extend(variables...)
	if err != nil {
		return nil, err
	}
	e := &environmentWithBindings{Env: env, bindings: map[string]*functions.Overload{}}
	for _, function := range env.Functions() {
		bindings, err := function.Bindings()
		if err != nil {
			return nil, err
		}
		for _, binding := range bindings {
			e.bindings[binding.Operator] = binding
		}
	}
	return e, nil
}

// Check returns the type that an expression yields, or what is wrong with it.
func (l *Language) Check(meter *budget.Meter, source string) (*cel.Type, error) {
	p, err := l.program(meter, source)
	return p.output, err
}

func (l *Language) program(meter *budget.Meter, source string) (program, error) {
	l.mu.Lock()
	known, found := l.programs.Get(source)
	l.mu.Unlock()
	if found {
		return known.(program), nil
	}
	if err := meter.Charge(programBytes + workPerCharacter*len(source)); err != nil {
		return program{}, err
	}
	p, err := l.compile(source)
	if err != nil {
		return program{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, found := l.programs.Get(source); !found {
		l.programs.Add(source, p)
		l.cached += programSize(source)
		for l.cached > cacheBytes {
			l.programs.RemoveOldest()
		}
	}
	return p, nil
}

func (l *Language) compile(source string) (program, error) {
	env, err := l.setUp()
	if err != nil {
		return program{}, fmt.Errorf("preparing CEL: %w", err)
	}
	ast, issues := env.Parse(source)
	if issues.Err() == nil {
		if err := checkShape(ast.NativeRep()); err != nil {
			return program{}, err
		}
		ast, issues = env.Check(ast)
	}
	if errs := issues.Errors(); len(errs) > 0 {
		return program{}, &SyntaxError{Column: errs[0].Location.Column() + 1, Message: errs[0].Message}
	}
	planned, err := env.Program(ast, cel.CostLimit(l.limits.Cost), cel.CustomDecoratorV2(env.charged))
	return program{planned, ast.OutputType()}, err
}

// Eval runs an expression, and returns its value and the bytes that it was charged. It adds an entry to variables.
func (l *Language) Eval(meter *budget.Meter, source string, variables map[string]any) (ref.Val, int, error) {
	p, err := l.program(meter, source)
	if err != nil {
		return nil, 0, err
	}
	a := &account{meter: meter, limit: l.limits.Bytes}
	variables[accountName] = a
	value, _, err := p.Eval(variables)
	if a.err != nil {
		return nil, a.spent, a.err
	}
	cancelled, wasCancelled := errors.AsType[interpreter.EvalCancelledError](err)
	if wasCancelled && cancelled.Cause == interpreter.CostLimitExceeded {
		err = budget.Exceeded("it exceeds the cost limit of %d", l.limits.Cost)
	}
	return value, a.spent, err
}
