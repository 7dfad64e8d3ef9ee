package validation

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxWindows    = 16
	maxChecks     = 8
	maxQueryBytes = 4096
	longestWindow = 366 * 24 * time.Hour
)

// text returns the syntax of a text of some bytes at most, in which accept finds nothing wrong.
func text(most int, accept func(string) error) syntax {
	return atMost(most, func(value string) []string {
		if strings.TrimSpace(value) == "" {
			return []string{"may not be blank"}
		}
		if err := accept(value); err != nil {
			return []string{err.Error()}
		}
		return nil
	})
}

var (
	isReason   = text(maxValueBytes, func(string) error { return nil })
	isSchedule = text(maxValueBytes, func(value string) error {
		_, err := changepolicy.ParseSchedule(value)
		return err
	})
	isZone = text(maxValueBytes, func(value string) error {
		_, err := changepolicy.LoadZone(value)
		return err
	})
)

func changePolicy(p *v1alpha1.ChangePolicy, path *field.Path) field.ErrorList {
	if p == nil {
		return nil
	}
	return slices.Concat(
		each(p.Windows, maxWindows, path.Child("windows"), window),
		each(p.Freezes, maxItems, path.Child("freezes"), freeze),
		exceptions(p.Except, path.Child("except")),
		allowed(p.Allow, path.Child("allow")),
	)
}

func exceptions(e *v1alpha1.GateExceptions, path *field.Path) field.ErrorList {
	if e == nil {
		return nil
	}
	orAll := func(check syntax) syntax {
		return func(name string) []string {
			if name == "*" {
				return nil
			}
			return check(name)
		}
	}
	return slices.Concat(
		distinct(e.Namespaces, maxItems, orAll(validation.IsDNS1123Label), path.Child("namespaces")),
		distinct(e.ClusterBundles, maxItems, orAll(isName), path.Child("clusterBundles")),
	)
}

func allowed(changes []v1alpha1.AllowedChange, path *field.Path) field.ErrorList {
	all := []v1alpha1.AllowedChange{v1alpha1.AllowHostValues, v1alpha1.AllowScaling, v1alpha1.AllowRemoval}
	seen := sets.New[string]()
	return each(changes, len(all), path, func(change v1alpha1.AllowedChange, path *field.Path) field.ErrorList {
		return slices.Concat(oneOf(change, path, all...), unique(seen, string(change), path))
	})
}

func window(w v1alpha1.Window, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		required(w.Schedule, isSchedule, path.Child("schedule")),
		required(w.TimeZone, isZone, path.Child("timeZone")),
	)
	d := w.Duration.Duration
	if d < time.Second || d > longestWindow {
		errs = append(errs, field.Invalid(path.Child("duration"), d.String(), "must be from a second to a year"))
	}
	return errs
}

func freeze(f v1alpha1.Freeze, path *field.Path) field.ErrorList {
	errs := optional(f.Reason, isReason, path.Child("reason"))
	if f.From.IsZero() {
		errs = append(errs, field.Required(path.Child("from"), ""))
	}
	if !f.Until.After(f.From.Time) {
		errs = append(errs, field.Invalid(path.Child("until"), f.Until, "must be later than from"))
	}
	return errs
}

func checks(meter *budget.Meter, all []v1alpha1.Check, path *field.Path) field.ErrorList {
	isQuery := text(maxQueryBytes, func(query string) error { return template.CheckQuery(meter, query) })
	isPass := text(maxValueBytes, func(pass string) error { return analysis.CheckPass(meter, pass) })
	names := sets.New[string]()
	return each(all, maxChecks, path, func(c v1alpha1.Check, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(c.Name, validation.IsDNS1123Label, path.Child("name")),
			unique(names, c.Name, path.Child("name")),
			required(c.Integration, isName, path.Child("integration")),
			required(c.Query, isQuery, path.Child("query")),
			required(c.Pass, isPass, path.Child("pass")),
			atLeast(&c.FailureLimit, 0, path.Child("failureLimit")),
		)
		if c.Interval != nil && c.Interval.Duration < time.Second {
			interval := c.Interval.Duration.String()
			errs = append(errs, field.Invalid(path.Child("interval"), interval, "must be at least 1s"))
		}
		return errs
	})
}
