package source_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func argoSecret(name, config string) string {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return fmt.Sprintf(`{"metadata":{"labels":{"argocd.argoproj.io/secret-type":"cluster","tier":"a"}},"data":{"name":%q,"server":%q,"config":%q}}`, encode(name), encode("https://a"), encode(config))
}

func TestWhatEachSourceComesTo(t *testing.T) {
	providers, err := source.ParseProviders([]byte(`{"providers":[
		{"name":"closed","execConfig":{"apiVersion":"v","command":"closed"}},
		{"name":"open","execConfig":{"apiVersion":"v","command":"open","args":["own"],"env":[{"name":"A","value":"own"}]},"profileSourcedCLIArgsPolicy":"Append","profileSourcedEnvVarsPolicy":"AppendIfNotExists"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	profile := func(list, name string) string {
		return `{"status":{"` + list + `":[{"name":"` + name + `","cluster":{"server":"https://a","extensions":[
			{"name":"clusterprofiles.multicluster.x-k8s.io/exec/additional-args","extension":["more"]},
			{"name":"clusterprofiles.multicluster.x-k8s.io/exec/additional-envs","extension":{"A":"theirs","B":"theirs"}}]}}]}}`
	}
	const appended = `"args":["own","more"],"env":[{"name":"A","value":"own"},{"name":"B","value":"theirs"}]`
	for _, c := range []struct {
		kind         v1alpha1.SourceKind
		object, want string
	}{
		{
			v1alpha1.SourceSecret,
			argoSecret("a", `{"execProviderConfig":{"command":"c","env":{"B":"2","A":"1"}},"proxyUrl":"http://p"}`),
			`"env":[{"name":"A","value":"1"},{"name":"B","value":"2"}]`,
		},
		{v1alpha1.SourceSecret, argoSecret("a", `{"tlsClientConfig":{"insecure":false}}`), "KubeconfigMissing"},
		{v1alpha1.SourceSecret, argoSecret("a", `{"bearerToken":`), "KubeconfigInvalid"},
		{
			v1alpha1.SourceClusterProfile, profile("accessProviders", "closed"),
			`"command":"closed","args":null,"env":null`,
		},
		{v1alpha1.SourceClusterProfile, profile("accessProviders", "open"), appended},
		// The first profile has left the provider as it was.
		{v1alpha1.SourceClusterProfile, profile("credentialProviders", "open"), appended},
		{v1alpha1.SourceClusterProfile, profile("accessProviders", "other"), "KubeconfigInvalid"},
		{v1alpha1.SourceClusterProfile, `{}`, "KubeconfigMissing"},
		{v1alpha1.SourceCluster, "", "SourceUnavailable"},
	} {
		config := &source.Config{Places: []source.Place{{Kind: c.kind, Namespace: "ns"}}, Providers: providers}
		access, err := config.AccessTo(v1alpha1.Source{Kind: c.kind, Namespace: "ns", Name: "a"},
			func(source.Kind, string, string) (string, error) { return c.object, nil })
		got := string(access.Kubeconfig)
		if failure, failed := errors.AsType[*source.Failure](err); failed {
			got = failure.Reason
		}
		if !strings.Contains(got, c.want) || c.kind == v1alpha1.SourceSecret && access.Plugin != "" {
			t.Errorf("%s: got %s with the plugin %q, want %s", c.object, got, access.Plugin, c.want)
		}
	}
}

func TestAMemberIsEditedOnceItHasAnythingOfItsOwn(t *testing.T) {
	m, err := source.NewMember(v1alpha1.Source{Kind: v1alpha1.SourceSecret, Namespace: "ns", Name: "secret"},
		argoSecret("arn:aws:eks", "{}"))
	if err != nil || m.Name != "secret" || fmt.Sprint(m.Labels) != "map[tier:a]" || source.Edited(m) {
		t.Fatalf("got %+v and %v", m, err)
	}
	for i, edit := range []func(*v1alpha1.MemberCluster){
		func(m *v1alpha1.MemberCluster) { m.Labels["own"] = "" },
		func(m *v1alpha1.MemberCluster) { m.Annotations["own"] = "" },
		func(m *v1alpha1.MemberCluster) { m.Spec.Tenants = []v1alpha1.Tenant{{}} },
		func(m *v1alpha1.MemberCluster) { m.Spec.DeletionPolicy = v1alpha1.DeletionDelete },
	} {
		edited := m.DeepCopy()
		if edit(edited); !source.Edited(source.WithLabels(edited, "{}")) {
			t.Errorf("edit %d does not count", i)
		}
	}
}

func TestAClusterOfAnArgoCDProjectGivesNoMemberAndNoAccess(t *testing.T) {
	from := v1alpha1.Source{Kind: v1alpha1.SourceSecret, Namespace: "ns", Name: "a"}
	config := &source.Config{Places: []source.Place{{Kind: from.Kind, Namespace: from.Namespace}}}
	// To Argo CD, an empty project is none.
	for project, refused := range map[string]bool{"shop": true, "": false} {
		key := fmt.Sprintf(`"data":{"project":%q,`, base64.StdEncoding.EncodeToString([]byte(project)))
		secret := strings.Replace(argoSecret("a", `{"bearerToken":"t"}`), `"data":{`, key, 1)
		_, noMember := source.NewMember(from, secret)
		_, noAccess := config.AccessTo(from, func(source.Kind, string, string) (string, error) { return secret, nil })
		for _, err := range []error{noMember, noAccess} {
			if refused != (err != nil) || refused && !strings.Contains(err.Error(), "the key project") {
				t.Errorf("project %q: got %v", project, err)
			}
		}
	}
}
