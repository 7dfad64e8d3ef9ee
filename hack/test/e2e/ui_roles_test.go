package e2e

import (
	"errors"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// as opens the page as a user who has some ClusterRoles in the visitor's namespace.
func (v *visitor) as(t *testing.T, user string, roles ...string) {
	t.Helper()
	if len(roles) > 0 {
		v.shellOf(t, user, v.namespace, roles, nil)
	}
	_, kubeconfig, err := v.Host.User(user)
	must(t, err)
	v.serve(t, kubeconfig, "--also", v.namespace)
}

func (v *visitor) asTenantAndViewer(t *testing.T) {
	v.as(t, "nobody")
	v.sees(t, "main", "You may not list Bundles here")
	v.picture(t, "no-right")

	v.applyBundle(t, v.hub.namespace(t), "somebody-elses", configMapSpec("theirs", "1"))
	v.ship(t, "web:4")
	v.as(t, "tina", "flotilla:tenant")
	v.sees(t, ".tiles", "1 Stalled 0 Progressing 1 Waiting 0 Suspended 1 Ready")
	v.lacks(t, ".banner")
	v.open(t, "?members=region%3Deu")
	v.sees(t, "main", "You may not read the labels of members", "web")
	v.picture(t, "tenant-fleet")
	v.open(t, "bundles/"+v.namespace+"/web")
	v.sees(t, "main .buttons", "Roll back to 5 Suspend")
	v.sees(t, ".review", "Revision 6 waits", "+ value: web:4")
	v.lacks(t, "main .primary")
	v.press(t, "#members a[href$=eu-1]")
	v.sees(t, ".log", "starting web:4", "up for")
	v.press(t, "h1 a")
	v.sees(t, "main", "take the right to read the MemberCluster", "odd")
	awaitOpenLogs(t, v.Member("eu-1"), v.namespace, 0)

	v.as(t, "vera", "flotilla:viewer")
	v.open(t, "bundles/"+v.namespace+"/web")
	v.sees(t, "#history", "latest")
	v.lacks(t, "main button, .review, select[name=for]")
	v.picture(t, "viewer-bundle")
	v.open(t, "bundles/"+v.namespace+"/web/members/eu-1")
	v.sees(t, "main", "Pod web-", "Reading logs takes the right")
	v.lacks(t, "#objects .button")
}

// shipChart delivers a chart whose one template has a greeting, behind a stage that waits for approval.
func (v *visitor) shipChart(t *testing.T, greeting string) {
	t.Helper()
	folder := chartOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: "`+
		greeting+` {{ .Values.where }}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "{{ .Values.password }}"}}`)
	const values = `values: {where: Europe, password: top-secret},
  memberValues: [{name: us, clusters: [us-1], values: {where: America}}]`
	must(t, v.tryBundle(t.Context(), v.namespace, "chart", everywhere+chartSpec(t, folder, values)+
		"rollout: {stages: [{name: all, clusterSelector: {}, approval: true}]}"))
}

func (v *visitor) asApprover(t *testing.T) {
	v.shipChart(t, "Hello")
	v.as(t, "ben", "flotilla:approver")
	v.open(t, "bundles/"+v.namespace+"/chart")
	v.sees(t, ".review", "Revision 1 waits for approval of the stage all", "Approve stage all",
		"eu-1 eu-2 (newly placed)", "greeting create", "+ text: Hello Europe",
		"login create", "+ password: (hidden)", "us-1", "+ text: Hello America")
	v.holds(t, `!/top-secret|dG9wLXNlY3JldA/.test(document.body.innerHTML)`, "the approver has seen a password")
	v.picture(t, "approver-first")
	v.lacks(t, `[data-action]:not([data-action*="/approve?"])`)
	v.confirm(t, "approve", "Let revision 1 of chart into the stage all?")
	v.sees(t, "main .title", "chart Ready")

	v.shipChart(t, "Goodbye")
	v.sees(t, ".review", "Revision 2 waits", "Approve stage all",
		"eu-1 eu-2", "- text: Hello Europe", "+ text: Goodbye Europe", "us-1", "+ text: Goodbye America")
	v.picture(t, "approver-template")
	v.confirm(t, "approve", "Let revision 2 of chart")
	v.sees(t, "main .title", "chart Ready revision 2")
}

func (v *visitor) asOwner(t *testing.T) {
	v.applyBundle(t, v.namespace, "gated", specOf(everywhere, aConfigMap("gated", "1")))
	v.waitReady(t, v.namespace, "gated")
	v.gateMember(t, "eu-2", "{approval: true}")
	v.gateMember(t, "us-1", "{approval: true}")
	v.waitStatus(t, v.namespace, "gated", func(status v1alpha1.BundleStatus) error {
		if status.Clusters[1].Terms == 0 || status.Clusters[2].Terms == 0 {
			return errors.New("the gates are not known yet")
		}
		return nil
	})
	v.applyBundle(t, v.namespace, "gated", specOf(everywhere, aConfigMap("gated", "2")))

	v.serve(t, v.Kubeconfig)
	v.open(t, "bundles/"+v.namespace+"/gated")
	v.sees(t, ".review", "At the gate of eu-2, us-1", "You may not approve this", "wrote revision 2", `+ value: "2"`)
	v.lacks(t, ".review button")

	byHand(t, v.Host, "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: us-owner},
  rules: [{apiGroups: [federation.flotilla.dev], resources: [memberclusters],
    resourceNames: [us-1], verbs: [get, approve]}]}`)
	kubectl(t, v.Host, "create", "clusterrolebinding", "us-owner", "--clusterrole", "us-owner", "--user", "olga")
	v.as(t, "olga", "flotilla:approver")
	v.open(t, "members?members=region%3Dus")
	v.sees(t, "main", "You may read only the labels of us-1", "us-1 Ready", "approval")
	v.press(t, ".lead")
	v.sees(t, "main", "A change may begin only with its owner's approval", "gated Ready at its gate")
	v.picture(t, "owner-member")
	v.press(t, `.lead[href*="/gated/"]`)
	v.sees(t, ".review", "At the gate of us-1, revision 2 waits", "Approve for us-1", `+ value: "2"`)
	v.press(t, ".crumbs a:last-child")
	v.sees(t, ".review", "At the gate of us-1", "Approve for us-1", "At the gate of eu-2", `+ value: "2"`)
	v.picture(t, "owner-bundle")
	v.confirm(t, "approve", "Let revision 2 of gated into us-1?")
	v.sees(t, "main .title", "Members 2/3")
	v.lacks(t, ".review button")
}

func (v *visitor) asPromoter(t *testing.T) {
	g := v.newGitTenant(t, "")
	environment := func(name, member, fields string) {
		v.applyBundle(t, g.namespace, name, followSpecOn(member, g.URL, "app")+fields)
	}
	first := g.commit("Begin", sources.Files{"app/a.yaml": valueFile("promoted", "one")})
	environment("staging", "eu-1", "")
	v.waitReady(t, g.namespace, "staging")
	environment("production", "us-1", "promoteFrom: {name: staging}")

	v.shellOf(t, "pat", g.namespace, []string{"flotilla:promoter"}, nil)
	_, kubeconfig, err := v.Host.User("pat")
	must(t, err)
	v.serve(t, kubeconfig, "-n", g.namespace)
	v.open(t, "bundles/"+g.namespace+"/production")
	v.sees(t, ".review", "Revision 1 of", "Promote", "from nothing to "+first[:8], "us-1", "+ value: one")
	v.confirm(t, "promote", "Give production the commits and versions of revision 1 of")
	v.sees(t, "main .title", "production Ready")

	second := g.commit(markup, sources.Files{"app/a.yaml": valueFile("promoted", "two")})
	g.refresh("staging", v1alpha1.Refresh{})
	v.open(t, "")
	v.sees(t, "tbody", "production Ready can be promoted")
	v.press(t, `header a[href$="/versions"]`)
	v.sees(t, "#versions", "production", first[:8]+" in us-1", second[:8], "AwaitingPromotion",
		"staging", second[:8]+" in eu-1")
	v.picture(t, "versions")
	v.press(t, "#versions .plain")
	v.sees(t, ".review", "Revision 2 of", "Promote", second[:8], "<img src=x", "- value: one", "+ value: two")
	v.picture(t, "promotion")
	v.lacks(t, `[data-action]:not([data-action*="/promote?"])`)
	v.confirm(t, "promote", "revision 2 of")
	v.sees(t, "#versions", second[:8]+" in us-1")
	v.sees(t, "main", "took its revision 2, promoted by pat")
	v.press(t, "#history tr:first-child summary")
	v.sees(t, "#history", "Promoted by pat")
}
