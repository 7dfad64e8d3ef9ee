package validation

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestErrorsOfExceptAndAllowNameTheirField(t *testing.T) {
	for _, c := range []struct{ fields, want string }{
		{`except: {namespaces: [dev, "*"], clusterBundles: [web, "*"]}`, ""},
		{`except: {namespaces: ["dev-*"]}`, "spec.changes.except.namespaces[0]"},
		{`except: {namespaces: [""]}`, "spec.changes.except.namespaces[0]"},
		{`except: {namespaces: [dev, dev]}`, "spec.changes.except.namespaces[1]"},
		{`except: {clusterBundles: [dev/web]}`, "spec.changes.except.clusterBundles[0]"},
		{`except: {clusterBundles: ["*", "*"]}`, "spec.changes.except.clusterBundles[1]"},
		{`allow: [HostValues, Scaling, Removal]`, ""},
		{`allow: [Settings]`, "spec.changes.allow[0]"},
		{`allow: [""]`, "spec.changes.allow[0]"},
		{`allow: [Scaling, Scaling]`, "spec.changes.allow[1]"},
	} {
		m := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "eu-1"}}
		unmarshal(t, "{kubeconfigSecretRef: {name: a}, changes: {approval: true, "+c.fields+"}}", &m.Spec)
		v1alpha1.SetObjectDefaults_MemberCluster(m)
		wantPaths(t, c.fields, MemberCluster(m), c.want)
	}
}
