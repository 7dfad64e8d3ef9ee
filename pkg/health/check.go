package health

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxChecks           = 64
	maxExpressionLength = 4096
	// costLimit is a tenth of what Kubernetes allows a validation rule: a check runs on every change of an object.
	costLimit = 100_000
)

var (
	celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
		base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
		return base.StoredExpressionsEnv().Extend(cel.Variable("object", cel.DynType))
	})
	// programs lets the many Bundles that have the same check share its program.
	programs = lru.New(1024)
)

type check struct {
	key             string
	healthy, failed cel.Program
}

// Validate returns what is wrong with a Bundle's checks.
func Validate(checks []v1alpha1.HealthCheck, path *field.Path) field.ErrorList {
	_, errs := compile(checks, path)
	return errs
}

// Compile prepares checks for use. It returns nil if there are none.
func Compile(checks []v1alpha1.HealthCheck) (*Checks, error) {
	compiled, errs := compile(checks, field.NewPath("spec", "health"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return compiled, nil
}

func compile(checks []v1alpha1.HealthCheck, path *field.Path) (*Checks, field.ErrorList) {
	if len(checks) == 0 {
		return nil, nil
	}
	if len(checks) > maxChecks {
		return nil, field.ErrorList{field.TooMany(path, len(checks), maxChecks)}
	}
	var errs field.ErrorList
	program := func(source string, at *field.Path) cel.Program {
		if len(source) > maxExpressionLength {
			errs = append(errs, field.TooLong(at, "", maxExpressionLength))
			return nil
		}
		compiled, err := compileExpression(source)
		if err != nil {
			errs = append(errs, field.Invalid(at, source, err.Error()))
		}
		return compiled
	}
	compiled := &Checks{byKind: make(map[schema.GroupKind]check, len(checks))}
	for i, spec := range checks {
		at, kind := path.Index(i), schema.GroupKind{Group: spec.Group, Kind: spec.Kind}
		errs = append(errs, compiled.validateKind(kind, at.Child("kind"))...)
		c := check{key: fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q%q", spec.Healthy, spec.Failed)))}
		if spec.Healthy == "" {
			errs = append(errs, field.Required(at.Child("healthy"), ""))
		} else {
			c.healthy = program(spec.Healthy, at.Child("healthy"))
		}
		if spec.Failed != "" {
			c.failed = program(spec.Failed, at.Child("failed"))
		}
		compiled.byKind[kind] = c
	}
	return compiled, errs
}

func (c *Checks) validateKind(kind schema.GroupKind, path *field.Path) field.ErrorList {
	_, seen := c.byKind[kind]
	switch problems := manifest.CheckKind(kind.Kind); {
	case kind.Kind == "":
		return field.ErrorList{field.Required(path, "")}
	case len(problems) > 0:
		return field.ErrorList{field.Invalid(path, kind.Kind, problems[0])}
	case kind == manifest.Secret:
		return field.ErrorList{field.Forbidden(path, "a check on Secrets could reveal their values")}
	case seen:
		return field.ErrorList{field.Duplicate(path, kind.String())}
	}
	return nil
}

func compileExpression(source string) (cel.Program, error) {
	cached, _ := programs.Get(source)
	if program, ok := cached.(cel.Program); ok {
		return program, nil
	}
	env, err := celEnvironment()
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	ast, issues := env.Compile(source)
	if errs := issues.Errors(); len(errs) > 0 {
		return nil, fmt.Errorf("column %d: %s", errs[0].Location.Column()+1, errs[0].Message)
	}
	if result := ast.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must yield a bool, not %s", result)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	if err != nil {
		return nil, fmt.Errorf("planning the expression: %w", err)
	}
	programs.Add(source, program)
	return program, nil
}

func (c check) judge(object map[string]any) Verdict {
	if c.failed != nil {
		// An error is no failure: the field that tells of one is usually absent until then.
		if failed, err := holds(c.failed, object); err == nil && failed {
			return Verdict{State: Failed, Message: "the failed expression of its health check is true"}
		}
	}
	switch healthy, err := holds(c.healthy, object); {
	case err != nil:
		return progressing("its health check cannot be evaluated: %v", err)
	case !healthy:
		return progressing("the healthy expression of its health check is false")
	}
	return Verdict{}
}

func holds(program cel.Program, object map[string]any) (bool, error) {
	result, _, err := program.Eval(map[string]any{"object": object})
	if err != nil {
		return false, err
	}
	value, ok := result.Value().(bool)
	if !ok {
		return false, fmt.Errorf("it yields %s, not a bool", result.Type().TypeName())
	}
	return value, nil
}
