package view

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestStatusGivesTheCommandForWhatAChartNeeds(t *testing.T) {
	for _, c := range []struct {
		state           v1alpha1.ClusterState
		reason, command string
	}{
		{v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret, "approve web -n shop --draws keep --revision 3"},
		{v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret, "approve web -n shop --draws new --revision 3"},
		{v1alpha1.StateFailed, v1alpha1.ReasonRecordLost, "approve web -n shop --lost-record --revision 3"},
		{v1alpha1.StateReady, v1alpha1.ReasonCapabilitiesChanged, "apply web -n shop --rerender"},
		{v1alpha1.StateReady, v1alpha1.ReasonCertificateDue, "apply web -n shop --rerender"},
	} {
		b := &v1alpha1.Bundle{}
		b.Namespace = "shop"
		b.Name = "web"
		b.Status.Revision = 3
		b.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "eu-1", Revision: 3, State: c.state, Reason: c.reason}}
		text := Style{Program: "flotilla"}.Bundle(b)
		if !strings.Contains(text, c.reason) || !strings.Contains(text, "flotilla "+c.command) {
			t.Errorf("want %s and %q in\n%s", c.reason, c.command, text)
		}
	}
}
