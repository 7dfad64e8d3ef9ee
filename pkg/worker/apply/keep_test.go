package apply

import (
	"fmt"
	"testing"
)

func TestAnObjectThatAnotherToolWasToldToKeepIsReleased(t *testing.T) {
	w := newWorld(t)
	for i, c := range []struct{ metadata, request string }{
		{`"annotations":{"argocd.argoproj.io/sync-options":"Validate=false, Prune=false"}`, "patch"},
		{`"annotations":{"argocd.argoproj.io/sync-options":"Delete=false"}`, "patch"},
		{`"annotations":{"kustomize.toolkit.fluxcd.io/prune":"disabled"}`, "patch"},
		{`"labels":{"kustomize.toolkit.fluxcd.io/prune":"disabled"}`, "patch"},
		{`"annotations":{"helm.sh/resource-policy":" Keep"}`, "patch"},
		{`"annotations":{"argocd.argoproj.io/sync-options":"PruneLast=true"}`, "delete"},
		{`"annotations":{"flotilla.dev/prune":"true","kustomize.toolkit.fluxcd.io/prune":"disabled"}`, "delete"},
	} {
		name := fmt.Sprint("case-", i)
		w.assign(fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,%s}}`, name, c.metadata))
		w.expectReady("apply " + name)
		w.assign()
		w.expectReady(c.request + " " + name)
	}
}
