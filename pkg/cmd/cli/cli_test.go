package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n"

// offline runs a command line with a kubeconfig that names no cluster.
func offline(t *testing.T, stdin, commandLine string) (stdout, stderr string, code int) {
	t.Helper()
	empty := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", empty)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code = Run(t.Context(), strings.Fields(commandLine), streams)
	return out.String(), errOut.String(), code
}

func readInput(t *testing.T, text string) input {
	t.Helper()
	objects, err := source.Read(source.Options{Paths: []string{"-"}, Stdin: strings.NewReader(text), Warn: t.Logf})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestDryRunPrintsABundleForGitWithNoCluster(t *testing.T) {
	out, errOut, code := offline(t, settings, "flotilla apply web -n shop -f - -l region=eu --adopt --dry-run -o yaml")
	want := `apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web
  namespace: shop
spec:
  adoption: Always
  placement:
    clusterSelector:
      matchLabels:
        region: eu
  resources:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: settings
`
	if diff := cmp.Diff(want, out); diff != "" || code != 0 || errOut != "" {
		t.Errorf("exit %d, %s%s", code, errOut, diff)
	}
}

func TestPrintedValuesReadBackTheSame(t *testing.T) {
	text := `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {
		"texts": ["yes", "n", "0644", "1e3", "1_0", "0o7", "~", "", "2024-01-02", "12:30", ".inf", "\u007f\u0085\u2028\ufeff", " a\n\n b \n\n", "\ta\nb", "<&>", "# x", "a\r\nb"],
		"numbers": [9007199254740993, -9223372036854775808, 0.1, 1e21, 1.5e-9],
		"on": null, "<<": {"1": true}, "empty": [{}, []]}}`
	for _, test := range [][2]string{{formatYAML, text}, {formatYAML, strings.Replace(text, "<<", "plain", 1)}, {formatJSON, text}} {
		format, text := test[0], test[1]
		out, errOut, code := offline(t, text, "flotilla apply w --cluster-scoped -f - --all-clusters --dry-run -o "+format)
		if code != 0 {
			t.Fatal(errOut)
		}
		got := manifest.Maps(readInput(t, out)[0].Content, "spec", "resources")[0]
		if diff := cmp.Diff(readInput(t, text)[0].Content, got); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

func TestMistakesSayWhatToDo(t *testing.T) {
	const bundle = "apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: web}\n"
	for _, test := range []struct{ stdin, args, want string }{
		{"", "apply", "NAME is missing"},
		{"", "apply web", "name the manifests with -f or -k"},
		{"", "apply web -f a.yaml b.yaml", `unexpected argument "b.yaml"`},
		{"", "apply Web_1 -f -", "cannot be a name"},
		{"", "apply web -f - -o wide", "must be one of json, yaml"},
		{settings, "apply web -f - --dry-run", "Choose them with --clusters, --selector or --all-clusters"},
		{settings, "apply web -f - --selector=", "is empty; --all-clusters"},
		{settings, "apply web -f - --clusters=", "--clusters has an empty name"},
		{settings, "apply web -f - --clusters a --all-clusters", "only one of"},
		{settings, "apply web -f - --all-clusters --dry-run --default-namespace a", "needs --cluster-scoped"},
		{settings + "  namespace: other\n", "apply web -f - --all-clusters --dry-run", "<stdin>:5: ConfigMap other/settings is in another namespace"},
		{"{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "apply web -f - --all-clusters --dry-run", "make a ClusterBundle with --cluster-scoped"},
		{settings + "---\n" + settings, "apply web -f - --all-clusters --dry-run", "already listed at <stdin>:1"},
		{bundle, "apply other -f -", "is called web, not other"},
		{"", "apply web --chart oci://r.example/app", "exact version with --version"},
		{"", "apply web --chart stable/app", "the URL with --repo"},
		{settings, "apply web -f - --set a=b", "need --chart"},
		{settings + "---\n" + bundle, "apply web -f -", "<stdin>:6: this is a Bundle"},
		{bundle, "diff other -f -", "is called web, not other"},
		{bundle + "spec: {placment: {}}", "diff web -f -", `unknown field "spec.placment"`},
		{"", "diff --nonsense", "unknown flag"},
		{"", "status", "Set KUBECONFIG"},
		{"", "render web", "name a member with --member"},
		{"", "resume", "either NAME or --restored"},
		{"", "join eu-1", "--member-context or --member-kubeconfig"},
		{"", "join eu-1 --member-context nope", `no usable context "nope"`},
		{"", "join eu-1 --labels region", "not a label"},
		{"", "join eu-1 --taint a:Sometimes", "is not KEY[=VALUE]:NoSchedule"},
		{"", "join eu-1 --tenant shop=", "is not NAMESPACE"},
		{"", "join eu-1 --member-server example", "takes a URL"},
		{"", "join eu-1 --agent --output yaml", "takes the name of a file"},
		{"", "approve web --withdrawals=", "--withdrawals is empty"},
		{"", "approve web --stage=", "--stage is empty"},
		{"", "approve web --clusters=", "--clusters is empty"},
		{"", "approve web --uid=", "--uid is empty"},
		{"", "approve web --revision=0", "--revision takes the number of a revision"},
		{"", "diff web --from=0", "--from takes the number of a revision"},
		{"", "render web --member a --revision=0", "--revision takes the number of a revision"},
		{"", "promote web --revision=0", "--revision takes the number of a revision"},
		{"", "promote web --dry-run --wait", "[dry-run wait] were all set"},
		{"", "kubeconfig -o yaml", "takes the name of a file"},
		{"", "kubeconfig --output=", "--output is empty"},
		{"", "bootstrap https://git.example.com/a.git --path . --adopt=Sometimes", "must be one of Always"},
		{strings.Replace(bundle, "}", ", labels: {team: billing}}", 1), "apply -f - -l team=shop", "could choose the Bundle"},
		{"", "apply web --chart oci://r.example/app:1.0.0 --values -", "<stdin>: has no values"},
		{"", "backup .", "not a plain file"},
		{"", "backup cli_test.go", "add --overwrite"},
		{"{}", "restore -", "not a backup"},
	} {
		wantCode := 1
		if strings.HasPrefix(test.args, "diff") {
			wantCode = 2
		}
		if out, errOut, code := offline(t, test.stdin, "flotilla "+test.args); code != wantCode || out != "" || !strings.Contains(errOut, test.want) {
			t.Errorf("%s: exit %d, printed %q and %q; want exit %d and %q", test.args, code, out, errOut, wantCode, test.want)
		}
	}
}

func TestEveryVerbHasExamplesUnderBothNames(t *testing.T) {
	for _, verb := range NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		if out, _, _ := offline(t, "", "flotilla "+verb.Name()+" --help"); !strings.Contains(out, "Examples:") {
			t.Errorf("%s has no examples", verb.Name())
		}
		if out, _, _ := offline(t, "", "/bin/kubectl-flotilla "+verb.Name()+" --help"); strings.Count(out, "kubectl flotilla "+verb.Name()) < 2 {
			t.Errorf("the plugin's usage and examples of %s do not name it:\n%s", verb.Name(), out)
		}
	}
}

func TestVersionAndCompletionNeedNoCluster(t *testing.T) {
	for commandLine, want := range map[string]string{
		"flotilla --version":                 "flotilla ",
		"flotilla completion bash":           "__start_flotilla",
		"flotilla completion zsh":            "#compdef flotilla",
		"flotilla __complete apply web -o j": "json",
		"kubectl_complete-flotilla unj":      "unjoin",
	} {
		if out, errOut, code := offline(t, "", commandLine); code != 0 || !strings.Contains(out, want) {
			t.Errorf("%s: exit %d, %q, %q", commandLine, code, out, errOut)
		}
	}
}

func TestRefusalsOfTheServerNameFileAndLine(t *testing.T) {
	sent := readInput(t, settings+"---\n"+settings+"data:\n  a: b\n")
	resources := field.NewPath("spec", "resources")
	err := sent.explain(apierrors.NewInvalid(schema.GroupKind{Kind: "Bundle"}, "web", field.ErrorList{
		field.Forbidden(resources.Index(1).Child("data", "a"), "clashes with spec.resources[0]"),
		field.Required(resources.Index(9), ""),
	}))
	want := "the server refuses it, and nothing was changed:\n<stdin>:11: data.a: Forbidden: clashes with <stdin>:1\nspec.resources[9]: Required value"
	if diff := cmp.Diff(want, err.Error()); diff != "" {
		t.Error(diff)
	}
}

func TestSelectorChoosesWhatKubectlsWould(t *testing.T) {
	members := []labels.Set{{}, {"a": "1"}, {"a": "2"}, {"a": "1", "b": ""}}
	for _, text := range []string{"a=1", "a==1,b", "a!=1", "a=1,a=2", "a in (1,2),!b", "a notin (2)", "b="} {
		parsed, err := parseSelector(text)
		if err != nil {
			t.Fatal(err)
		}
		ours, err := metav1.LabelSelectorAsSelector(parsed)
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := labels.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, member := range members {
			if ours.Matches(member) != theirs.Matches(member) {
				t.Errorf("%q and %q disagree on %v", ours, text, member)
			}
		}
	}
}

func TestJoiningAgainAddsToWhatTheMemberHas(t *testing.T) {
	member := &v1alpha1.MemberCluster{Spec: v1alpha1.MemberClusterSpec{Paused: true}}
	for _, again := range []memberSettings{
		{labels: []string{"region=eu"}, tenants: []string{"*", "shop"}, taints: []string{"gpu=a:NoSchedule"}},
		{labels: []string{"tier=prod"}, tenants: []string{"shop=deployer", "*"}, taints: []string{"gpu=b:NoSchedule"}},
	} {
		if err := again.applyTo(member); err != nil {
			t.Fatal(err)
		}
	}
	want := &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"region": "eu", "tier": "prod"}},
		Spec: v1alpha1.MemberClusterSpec{
			Paused: true,
			Taints: []v1alpha1.Taint{{Key: "gpu", Value: "b", Effect: v1alpha1.TaintEffectNoSchedule}},
			Tenants: []v1alpha1.Tenant{
				{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": "shop"}}, ServiceAccountName: "deployer"},
				{NamespaceSelector: &metav1.LabelSelector{}},
			},
		},
	}
	if diff := cmp.Diff(want, member); diff != "" {
		t.Error(diff)
	}
}

func TestATenantKeepsItsAccountUntilAnotherIsNamed(t *testing.T) {
	team := v1alpha1.Tenant{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}, ServiceAccountName: "team"}
	for flags, want := range map[string]string{
		"shop=deployer shop":     "shop=deployer team=team",
		"*=deployer shop":        "team=team *=deployer",
		"*=deployer *":           "team=team *=deployer",
		"shop":                   "team=team shop=",
		"shop shop=deployer":     "shop=deployer team=team",
		"shop=deployer shop=-":   "shop= team=team",
		"*=deployer shop=-":      "shop= team=team *=deployer",
		"*=deployer shop=ci *=-": "shop=ci team=team *=",
	} {
		member := &v1alpha1.MemberCluster{Spec: v1alpha1.MemberClusterSpec{Tenants: []v1alpha1.Tenant{team}}}
		if err := (memberSettings{tenants: strings.Fields(flags)}).applyTo(member); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, tenant := range member.Spec.Tenants {
			selector := metav1.FormatLabelSelector(tenant.NamespaceSelector)
			got = append(got, strings.NewReplacer("kubernetes.io/metadata.name=", "", "=a", "", "<none>", "*").Replace(selector)+"="+tenant.ServiceAccountName)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}

func TestBareApproveNeverSkipsOrWithdraws(t *testing.T) {
	e := newEnv(programName, genericiooptions.NewTestIOStreamsDiscard())
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "shop"}}
	b.Status.Revision, b.Status.Rollout = 4, &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutAwaitingApproval, Stage: "prod"}
	if got, err := e.completeApproval(b, v1alpha1.Approval{}); err != nil || got.Stage != "prod" || got.Revision != 4 {
		t.Errorf("a waiting stage: got %+v, %v", got, err)
	}
	b.Status.Rollout.Phase = v1alpha1.RolloutBlocked
	if got, err := e.completeApproval(b, v1alpha1.Approval{}); err == nil {
		t.Errorf("a blocked stage: got %+v", got)
	}
	b.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "eu-1", Placement: v1alpha1.PlacementHeld}}
	if _, err := e.completeApproval(b, v1alpha1.Approval{}); err == nil || !strings.Contains(err.Error(), "approve web -n shop --withdrawals eu-1") {
		t.Errorf("held withdrawals: got %v", err)
	}
}
