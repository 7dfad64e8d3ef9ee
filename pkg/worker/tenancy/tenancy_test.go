package tenancy

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestOnlyRightsThatLiftTheWallsAreInExcess(t *testing.T) {
	const rbac = "rbac.authorization.k8s.io"
	for rule, want := range map[string]string{
		`{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`:                                  "update resourcequotas",
		`{apiGroups: [""], resources: [pods, limitranges], verbs: [get, deletecollection]}`:   "deletecollection limitranges",
		`{apiGroups: [null], resources: [resourcequotas], verbs: [delete]}`:                   "delete resourcequotas",
		`{apiGroups: [""], resources: [resourcequotas/status], verbs: [patch]}`:               "patch resourcequotas/status",
		`{apiGroups: [""], resources: ["*/status"], verbs: [update]}`:                         "update */status",
		`{apiGroups: [""], resources: [namespaces], resourceNames: [shop], verbs: [patch]}`:   "patch namespaces",
		`{apiGroups: [` + rbac + `], resources: [clusterroles], verbs: [bind]}`:               "bind clusterroles",
		`{apiGroups: ["*"], resources: [roles], verbs: [escalate]}`:                           "escalate roles",
		`{apiGroups: [` + rbac + `], resources: ["*"], verbs: ["*"]}`:                         "bind roles",
		`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}`:                     "",
		`{apiGroups: [""], resources: [pods, secrets], verbs: ["*"]}`:                         "",
		`{apiGroups: [example.com], resources: ["*"], verbs: ["*"]}`:                          "",
		`{apiGroups: [` + rbac + `], resources: [roles, rolebindings], verbs: [create, get]}`: "",
	} {
		role, err := yaml.YAMLToJSON([]byte("rules: [{apiGroups: [apps], resources: [deployments], verbs: [get]}, " + rule + "]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := ExcessRight(string(role)); got != want {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}
