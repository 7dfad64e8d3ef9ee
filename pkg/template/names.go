package template

import (
	"errors"
	"io"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxNameBytes is more than any cluster allows a name.
const maxNameBytes = 1024

// HasVariable reports whether the name in a reference to the host has to be worked out for each member.
func HasVariable(name string) bool { return strings.Contains(name, opening) }

// DeliveredName returns the name that the object of a reference has in every member, or "" if there is no such name.
func DeliveredName(reference v1alpha1.HostReference) string {
	switch {
	case reference.As != "":
		return reference.As
	case HasVariable(reference.Name):
		return ""
	}
	return reference.Name
}

// CheckName returns what is wrong with the expressions in a name.
func CheckName(meter *budget.Meter, name string) error {
	expressions := expressionSet{meter: meter}
	_, _, err := expressions.scan(name, false)
	if fault, ok := errors.AsType[*valueError](err); ok {
		return fault.err
	}
	return err
}

// NameEnds returns the texts with which a name that has variables begins and ends for every member.
func NameEnds(name string) (prefix, suffix string) {
	first := true
	for segment := range split(name) {
		suffix = ""
		if !segment.expression {
			suffix = segment.text
		}
		if first {
			prefix = suffix
		}
		first = false
	}
	return prefix, suffix
}

// NameFor fills in the expressions of a name for a member.
func NameFor(meter *budget.Meter, name string, member Member) (string, error) {
	v := variables{member: member, work: &work{meter: meter}}
	for segment, err := range split(name) {
		if err == nil && segment.expression {
			err = v.writeValues(io.Discard, []string{segment.text}, false)
		}
		if err != nil {
			return "", err
		}
	}
	value, err := v.expand(name)
	if err != nil {
		return "", err
	}
	filled := format(value)
	if filled == "" || len(filled) > maxNameBytes {
		return "", errors.New("the name comes out empty, or too long")
	}
	return filled, nil
}
