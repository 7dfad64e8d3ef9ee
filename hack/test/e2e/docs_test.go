package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func readFromRoot(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + path)
	must(t, err)
	return string(text)
}

func TestTheManualExplainsEveryReason(t *testing.T) {
	t.Parallel()
	page := readFromRoot(t, "docs/reference/reasons.md")
	reasons := regexp.MustCompile(`Reason\w+ = "(\w+)"`).FindAllStringSubmatch(readFromRoot(t, "staging-apis/federation/v1alpha1/reasons.go"), -1)
	if len(reasons) == 0 {
		t.Fatal("found no reasons")
	}
	for _, reason := range reasons {
		if !strings.Contains(page, "`"+reason[1]+"`") {
			t.Errorf("%s is not explained", reason[1])
		}
	}
}

func TestTheDocumentedMetricsAreServedAndNameEachObjectOnce(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	inOne(t, configMaps, namespace, "settings").edit("data: {value: drifted}")
	waitEvent(t, namespace, "app", "DriftCorrected")
	body, err := shared.Server.Get(t.Context(), "/metrics")
	must(t, err)
	served := string(body)

	for _, name := range regexp.MustCompile(`flotilla_\w+`).FindAllString(readFromRoot(t, "docs/reference/metrics.md")+readFromRoot(t, "artifacts/alerts.yaml"), -1) {
		if !strings.Contains(served, "\n"+name) {
			t.Errorf("%s is not served", name)
		}
	}
	for _, series := range []string{
		`flotilla_members{ready="true"} 3`, `flotilla_drift_total{action="corrected"} `, `flotilla_deliveries{state="Ready"} `,
		`flotilla_member_requests_total{code="201",verb="apply"} `, `workqueue_depth{name="bundle_decisions"} `,
	} {
		if !strings.Contains(served, series) {
			t.Errorf("there is no series %s", series)
		}
	}
	for name, want := range map[string]string{namespace: "flotilla_bundle_state{", `"eu-1"`: "flotilla_member_state{"} {
		if series := regexp.MustCompile(".*"+name+".*").FindAllString(served, -1); len(series) != 1 || !strings.HasPrefix(series[0], want) {
			t.Errorf("%s is named by %q", name, series)
		}
	}
}
