package apply

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	quota   = `{"apiVersion":"v1","kind":"ResourceQuota","metadata":{"name":"limits","annotations":{"flotilla.dev/prune":"true"}}}`
	anyRole = `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":"all"},
		"rules":[{"apiGroups":["*"],"resources":["*"],"verbs":["*"]}]}`
)

func TestWhatATenantDeliveredWithAnAccountStaysWithoutOne(t *testing.T) {
	w := newWorld(t)
	id := manifest.ID{Kind: "ResourceQuota", Namespace: "shop", Name: "limits"}
	resource, err := w.cluster.Resolve(t.Context(), id.GroupKind(), "")
	must(t, err)
	_, err = member.Handle{Client: w.cluster.Client, Resource: resource, ID: id}.Apply(t.Context(), []byte(quota))
	must(t, err)
	w.requests.Take()

	w.in.Owner.Namespace, w.in.ServiceAccount, w.in.Adoption = "shop", "deployer", v1alpha1.AdoptionAlways
	w.assign(quota, anyRole)
	w.expectReady("apply limits", "get limits", "apply limits", "apply all")

	w.in.ServiceAccount = ""
	w.restart()
	if out := w.expect(v1alpha1.StateFailed, v1alpha1.ReasonNeedsServiceAccount); len(out.Objects) != 2 {
		t.Errorf("the failed objects are %+v", out.Objects)
	}
	// The quota asks to be deleted, but was the owner's.
	w.assign()
	w.expectReady("patch limits", "delete all")
}

func TestATenantCannotMixItsRulesWithLiveOnes(t *testing.T) {
	w := newWorld(t)
	w.in.Owner.Namespace = "shop"
	w.assign(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":"mixed"},
		"rules":[{"apiGroups":[""],"resources":["resourcequotas"],"verbs":["get"]}]}`)
	w.in.Objects[0].Ignored = []manifest.Ignored{{Path: manifest.Pointer{"rules", "0", "verbs"}}}
	w.expect(v1alpha1.StateFailed, v1alpha1.ReasonNeedsServiceAccount)
}

func TestATenantNeedsAnAccountToDeliverABundle(t *testing.T) {
	w := newWorld(t)
	w.in.Owner.Namespace = "shop"
	id := manifest.ID{Group: v1alpha1.GroupName, Kind: v1alpha1.KindBundle, Namespace: "shop", Name: "inner"}
	for account, want := range map[string]string{"": v1alpha1.ReasonNeedsServiceAccount, "deployer": ""} {
		w.in.ServiceAccount = account
		guard := tenantGuard{&scope{Input: w.in}}
		got, err := guard.check(t.Context(), &task{Handle: member.Handle{ID: id}}, nil)
		must(t, err)
		if got.reason != want {
			t.Errorf("with the account %q, the outcome is %+v", account, got)
		}
	}
}
