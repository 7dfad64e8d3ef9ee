package template

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Try renders for a made-up member, and returns an *Error if that exceeds a limit. Any other failure may
// be due to a label that the member lacks, so it is left to the real ones. The member is one that
// the most overrides choose, as far as that can be told without a search.
func (t *Template) Try(meter *budget.Meter, overrides []v1alpha1.Override) error {
	r, err := t.newRendering(meter, mostChosen(overrides))
	if err != nil {
		return err
	}
	for _, i := range slices.Sorted(maps.Keys(t.recipes)) {
		_, err := r.object(i, scaling{}, false)
		if budget.IsLimit(err) || meter.Err() != nil {
			return &Error{ID: t.objects[i].ID, Err: err}
		}
	}
	return nil
}

// mostChosen returns a member with the name, and the value of each label, that the overrides ask for most often.
func mostChosen(overrides []v1alpha1.Override) Member {
	type label struct{ key, value string }
	member := Member{Name: "member", Labels: map[string]string{}}
	names := map[string]int{}
	labels := map[label]int{}
	want := func(key, value string) {
		wanted := label{key, value}
		leading := label{key, member.Labels[key]}
		labels[wanted]++
		if labels[wanted] > labels[leading] {
			member.Labels[key] = value
		}
	}
	for _, o := range overrides {
		for _, name := range o.Clusters {
			names[name]++
			if names[name] > names[member.Name] {
				member.Name = name
			}
		}
		if o.ClusterSelector == nil {
			continue
		}
		for key, value := range o.ClusterSelector.MatchLabels {
			want(key, value)
		}
		for _, term := range o.ClusterSelector.MatchExpressions {
			if term.Operator == metav1.LabelSelectorOpIn && len(term.Values) > 0 {
				want(term.Key, term.Values[0])
			}
		}
	}
	return member
}
