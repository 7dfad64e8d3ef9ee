package reach

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestAKindIsNamedAsForKubectl(t *testing.T) {
	core := metav1.GroupVersionForDiscovery{GroupVersion: "v1", Version: "v1"}
	old := metav1.GroupVersionForDiscovery{GroupVersion: "example.com/v1", Version: "v1"}
	preferred := metav1.GroupVersionForDiscovery{GroupVersion: "example.com/v2", Version: "v2"}
	groups := []*metav1.APIGroup{
		{Versions: []metav1.GroupVersionForDiscovery{core}, PreferredVersion: core},
		{Name: "example.com", Versions: []metav1.GroupVersionForDiscovery{old, preferred}, PreferredVersion: preferred},
	}
	resources := []metav1.APIResource{
		{Name: "services/status", Kind: "Service"}, {Name: "services", Kind: "Service", ShortNames: []string{"svc"}},
	}
	var lists []*metav1.APIResourceList
	for _, version := range []string{"example.com/v1", "example.com/v2", "v1"} {
		lists = append(lists, &metav1.APIResourceList{GroupVersion: version, APIResources: resources})
	}
	for name, want := range map[string]string{
		"svc":                     "v1 services",
		"Service":                 "v1 services",
		"services.example.com":    "example.com/v2 services",
		"services.v1.example.com": "example.com/v1 services",
		"services.other.com":      " ",
		".example.com":            " ",
	} {
		kind, _ := matchKind(groups, lists, name)
		if got := kind.GroupVersion().String() + " " + kind.Resource; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func answerOf(t *testing.T, member string, pages ...string) Answer {
	answer := Answer{Member: member, Kind: Kind{Name: "Pod"}}
	for _, page := range pages {
		if _, err := answer.add([]byte(page)); err != nil {
			t.Fatal(err)
		}
	}
	return answer
}

func TestTheTablesOfMembersAreJoinedByTheirTitles(t *testing.T) {
	const table = `{"apiVersion":"meta.k8s.io/v1","kind":"Table","columnDefinitions":`
	newer := answerOf(t, "eu-1",
		table+`[{"name":"Name"},{"name":"Size"},{"name":"IP","priority":1}],"rows":[{"cells":["a",10000000,"x"]}]}`,
		table+`[{"name":"Name"},{"name":"Size"},{"name":"IP","priority":1}],"rows":[{"cells":["b\u001b",null,"x"]}]}`)
	older := answerOf(t, "us-1", table+`[{"name":"Name"}],"rows":[{"cells":["c"]}]}`)
	var text strings.Builder
	var printer Table
	for _, batch := range [][]Answer{nil, {newer}, {older}} {
		if err := printer.Print(&text, batch); err != nil {
			t.Fatal(err)
		}
	}
	want := `MEMBER   NAME      SIZE
eu-1     a         10000000
eu-1     b\u001b
us-1     c         <none>
`
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Error(diff)
	}
}

func TestContextsReplaceOnlyThoseOfTheSameMember(t *testing.T) {
	contexts := Contexts{Members: []string{"edge"}, Host: &clientcmdapi.Cluster{Server: "https://host/"}, User: "me"}
	config := clientcmdapi.NewConfig()
	config.Contexts["edge"] = &clientcmdapi.Context{Cluster: "edge", Namespace: "chosen"}
	if err := contexts.AddTo(config); err != nil {
		t.Fatal(err)
	}
	got := config.Clusters["edge"].Server + " " + config.Contexts["edge"].Namespace
	if got != "https://host/apis/federation.flotilla.dev/v1alpha1/memberclusters/edge/proxy chosen" {
		t.Errorf("got %s", got)
	}
	config.Contexts["edge"].Cluster = "direct"
	if err := contexts.AddTo(config); err == nil {
		t.Error("a context for another cluster is replaced")
	}
}
