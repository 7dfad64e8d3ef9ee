package cli

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseSelector reads kubectl's selectors. metav1.ParseToLabelSelector refuses
// != and keeps only the last of two values for one key.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, err
	}
	// An unset shell variable must not mean the whole fleet.
	if len(requirements) == 0 {
		return nil, errors.New("is empty; --all-clusters chooses every member")
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, requirement := range requirements {
		key := requirement.Key()
		values := requirement.Values().List()
		operator, supported := selectorOperators[requirement.Operator()]
		_, taken := selector.MatchLabels[key]
		switch {
		case !supported:
			return nil, fmt.Errorf("%q compares numbers, which placement cannot", requirement.String())
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !taken:
			selector.MatchLabels[key] = values[0]
		default:
			expression := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values}
			selector.MatchExpressions = append(selector.MatchExpressions, expression)
		}
	}
	return selector, nil
}
