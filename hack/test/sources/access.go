package sources

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Access returns what an Integration called "source" gives, which has a URL and a Secret with some data.
func Access(t testing.TB, address string, secret map[string][]byte) integration.Access {
	t.Helper()
	u, err := integration.ParseSource(address)
	if err != nil {
		t.Fatal(err)
	}
	through := v1alpha1.Integration{
		Spec: v1alpha1.IntegrationSpec{URL: address, SecretRef: &v1alpha1.SecretReference{Name: "source"}},
	}
	reach := integration.ReachOf(u, &through, []v1alpha1.Integration{through})
	return integration.Access{URL: u, Reach: reach, Through: "source", Secret: secret}
}
