package view

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestABundleIsOnNoMemberOnlyOnceItHasStalled(t *testing.T) {
	b := &v1alpha1.Bundle{}
	b.Spec.Sources = []v1alpha1.BundleSource{{Name: "app"}}
	b.Status.SourcePins = []v1alpha1.SourcePin{{}}
	if got := tally(b); got != "not placed yet" {
		t.Errorf("a Bundle whose source has just been read is %q", got)
	}

	b.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonNotPlaced},
	}
	if got := tally(b); got != "placed on no member" {
		t.Errorf("a Bundle whose placement yields no member is %q", got)
	}
}

func TestContentsCountWhatComesFromTheHost(t *testing.T) {
	content := &v1alpha1.Content{}
	if got := Contents(content); got != "0 objects" {
		t.Errorf("an empty Bundle has %q", got)
	}

	content.FromHost = make([]v1alpha1.HostReference, 2)
	if got := Contents(content); got != "2 references to the host" {
		t.Errorf("a Bundle with only fromHost has %q", got)
	}
}
