package health

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/expression"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxChecks           = 64
	maxExpressionLength = 4096
)

// The cost is a tenth of what Kubernetes allows a validation rule: a check runs on every change of an object.
var language = expression.NewLanguage(
	expression.Limits{Cost: 100_000, Bytes: 16 << 20},
	cel.Variable("object", cel.DynType),
)

// check has the sources of two expressions. failed may be empty.
type check struct {
	key             string
	healthy, failed string
}

// Validate returns what is wrong with a Bundle's checks.
func Validate(meter *budget.Meter, checks []v1alpha1.HealthCheck, path *field.Path) field.ErrorList {
	_, errs := compile(meter, checks, path)
	for i := 0; i < len(checks) && len(errs) == 0; i++ {
		for name, source := range map[string]string{"healthy": checks[i].Healthy, "failed": checks[i].Failed} {
			// An expression that exceeds a limit on an empty object would do so on any object.
			// Its other failures depend on the object.
			if _, err := holds(meter, source, map[string]any{}); budget.IsLimit(err) {
				errs = append(errs, field.Invalid(path.Index(i).Child(name), source, err.Error()))
			}
		}
	}
	return errs
}

// Compile prepares checks for use. It returns nil if there are none.
func Compile(meter *budget.Meter, checks []v1alpha1.HealthCheck) (*Checks, error) {
	compiled, errs := compile(meter, checks, field.NewPath("spec", "health"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return compiled, nil
}

func compile(meter *budget.Meter, checks []v1alpha1.HealthCheck, path *field.Path) (*Checks, field.ErrorList) {
	if len(checks) == 0 {
		return nil, nil
	}
	if len(checks) > maxChecks {
		return nil, field.ErrorList{field.TooMany(path, len(checks), maxChecks)}
	}
	var errs field.ErrorList
	validate := func(source string, at *field.Path) {
		if len(source) > maxExpressionLength {
			errs = append(errs, field.TooLong(at, "", maxExpressionLength))
		} else if err := checkExpression(meter, source); err != nil {
			errs = append(errs, field.Invalid(at, source, err.Error()))
		}
	}
	compiled := &Checks{byKind: make(map[schema.GroupKind]check, len(checks))}
	for i, spec := range checks {
		at := path.Index(i)
		kind := schema.GroupKind{Group: spec.Group, Kind: spec.Kind}
		errs = append(errs, compiled.validateKind(kind, at.Child("kind"))...)
		digest := sha256.Sum256(fmt.Appendf(nil, "%q%q", spec.Healthy, spec.Failed))
		c := check{key: fmt.Sprintf("%.16x", digest), healthy: spec.Healthy, failed: spec.Failed}
		if spec.Healthy == "" {
			errs = append(errs, field.Required(at.Child("healthy"), ""))
		} else {
			validate(spec.Healthy, at.Child("healthy"))
		}
		if spec.Failed != "" {
			validate(spec.Failed, at.Child("failed"))
		}
		compiled.byKind[kind] = c
	}
	return compiled, errs
}

func (c *Checks) validateKind(kind schema.GroupKind, path *field.Path) field.ErrorList {
	_, seen := c.byKind[kind]
	problems := manifest.CheckKind(kind.Kind)
	switch {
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

func checkExpression(meter *budget.Meter, source string) error {
	result, err := language.Check(meter, source)
	if err == nil && !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return fmt.Errorf("must yield a bool, not %s", result)
	}
	return err
}

func (c check) judge(meter *budget.Meter, object map[string]any) Verdict {
	// An error does not mean Failed, because the field that reports a failure is usually absent until there is one.
	failed, err := holds(meter, c.failed, object)
	if err == nil && failed {
		return Verdict{State: Failed, Message: "the failed expression of its health check is true"}
	}
	healthy, err := holds(meter, c.healthy, object)
	switch {
	case err != nil:
		return progressing("its health check cannot be evaluated: %s", describeError(err, c.healthy, object))
	case !healthy:
		return progressing("the healthy expression of its health check is false")
	}
	return Verdict{}
}

var errNoBool = errors.New("what it yields is not a bool")

// describeError never repeats an error of CEL, which may quote any value of the object.
// It names a missing field only as the expression itself does, and only if the object holds nothing confidential.
func describeError(err error, source string, object map[string]any) string {
	if budget.IsLimit(err) || errors.Is(err, errNoBool) {
		return err.Error()
	}
	key, isMissing := strings.CutPrefix(err.Error(), "no such key: ")
	if !isMissing {
		return "the error is withheld, because it may quote a value of the object"
	}
	confidential := manifest.Text(object, "metadata", "annotations", v1alpha1.AnnotationConfidential) != ""
	written := strings.Contains(source, "."+key) || strings.Contains(source, "'"+key+"'")
	if confidential || !written {
		return "the object lacks a key that the expression reads"
	}
	return message.Shorten(err.Error())
}

// holds reports whether an expression is true of an object. An empty expression is false.
func holds(meter *budget.Meter, source string, object map[string]any) (bool, error) {
	if source == "" {
		return false, nil
	}
	result, _, err := language.Eval(meter, source, map[string]any{"object": object})
	if err != nil {
		return false, err
	}
	value, ok := result.Value().(bool)
	if !ok {
		return false, errNoBool
	}
	return value, nil
}
