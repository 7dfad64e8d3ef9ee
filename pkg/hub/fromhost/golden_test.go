package fromhost

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/plan"
)

// Terms in status have these. With others, an upgrade would make every host value wait at its gate.
func TestTheDigestsOfHostValuesStayAsTheyAre(t *testing.T) {
	var got strings.Builder
	note := func(what string, references []plan.HostReference) {
		for _, reference := range references {
			for _, value := range reference.Values {
				fmt.Fprintln(&got, what+":", reference.Key, value.Digest)
			}
		}
	}
	fmt.Fprintln(&got, "the key:", keySecret, keyField)

	labelled := func(s *corev1.Secret) { s.Labels = map[string]string{"app": "web"} }
	object := secret(t, "a", data{"password": "one"}, labelled)
	note("by name", referencesOf(t, "key", fromHost(byName("a")), object))
	note("by label", referencesOf(t, "key", fromHost(byLabel("web")), object))
	note("valuesFrom", referencesOf(t, "key", valuesFrom("password"), object))
	note("a certificate", referencesOf(t, "key", fromHost(byName("a")), secret(t, "a", newKeyPair(t))))
	pull := data{corev1.DockerConfigJsonKey: `{"auths":{"registry.example.com":{"auth":"YTpi"}}}`}
	note("a pull credential", referencesOf(t, "key", fromHost(byName("a")), secret(t, "a", pull)))

	for _, reference := range []string{
		`as: db, name: "db-${{ cluster.name }}"`, "labelSelector: {}, clusterSelector: {}",
	} {
		r := newRevision(t, 1, "fromHost: [{apiVersion: v1, kind: Secret, "+reference+"}]")
		r.set("db-m0", "one")
		note("a member's own, "+reference, r.build()["m0"].Host)
	}
	golden.Expect(t, "release-3-digests.txt", got.String())
}
