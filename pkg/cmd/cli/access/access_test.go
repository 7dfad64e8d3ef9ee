package access

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Members keep these names, so a later release must find them under the same.
func TestNamesInMembersAndHostAreStable(t *testing.T) {
	if account, secret := AccountName("hub-a"), SecretName("eu-1"); account != "flotilla-fb8cdf12" || secret != "member-eu-1" {
		t.Errorf("got %s and %s", account, secret)
	}
}

// A stand-in, because only a flag of kube-apiserver caps the life of tokens.
func TestMemberThatCapsTokensGetsOneThatLasts(t *testing.T) {
	for life, want := range map[time.Duration]Token{tokenLife: {"bound", true, "s"}, 24 * time.Hour: {"lasting", false, "s"}} {
		member := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := map[string]any{"metadata": map[string]string{"name": "s", "uid": "u"}}
			if r.Method == http.MethodDelete {
				answer = map[string]any{"apiVersion": "v1", "kind": "Status", "status": "Success"}
			} else if path.Base(r.URL.Path) == "token" {
				answer["status"] = map[string]any{"token": "bound", "expirationTimestamp": time.Now().Add(life)}
			} else if strings.Contains(r.URL.Path, "/secrets/") {
				answer["data"] = map[string][]byte{"token": []byte("lasting")}
			}
			w.Header().Set("Content-Type", "application/json")
			if err := json.NewEncoder(w).Encode(answer); err != nil {
				t.Error(err)
			}
		}))
		t.Cleanup(member.Close)
		account, err := AccountIn(&rest.Config{Host: member.URL}, "hub-a")
		if err != nil {
			t.Fatal(err)
		}
		got, err := account.Grant(t.Context())
		if err != nil || got != want {
			t.Errorf("tokens of %s: got %+v, %v; want %+v", life, got, err, want)
		}
		secret, err := Secret("eu-1", &clientcmdapi.Cluster{Server: member.URL}, got)
		if err != nil || (secret.Annotations[v1alpha1.AnnotationRenewToken] == "true") != want.Expires {
			t.Errorf("tokens of %s: the Secret has %v, %v", life, secret.Annotations, err)
		}
	}
}

func TestEditedSecretRunsAndReadsNothingOfTheCallers(t *testing.T) {
	secret, err := Secret("eu-1", &clientcmdapi.Cluster{Server: "https://member.invalid"}, Token{Value: "t"})
	if err != nil {
		t.Fatal(err)
	}
	edited := strings.Replace(string(secret.Data[SecretKey]), "    token: t\n", "    token: t\n    tokenFile: token\n    exec: {command: plugin}\n", 1)
	secret.Data[SecretKey] = []byte(edited)
	config, err := AsHub(secret)
	if err != nil || !strings.Contains(edited, "plugin") || config.ExecProvider != nil || config.BearerTokenFile != "" || config.BearerToken != "t" {
		t.Errorf("got %v, %v", config, err)
	}
}

func TestABindingThatCannotBeReadIsNotTakenForAWideOne(t *testing.T) {
	for _, c := range []struct {
		from, to int
		passes   bool
	}{
		{from: http.StatusNotFound, to: http.StatusNotFound, passes: true},
		{from: http.StatusInternalServerError, to: http.StatusNotFound},
		{from: http.StatusNotFound, to: http.StatusInternalServerError},
	} {
		member := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"from": c.from, "to": c.to}[path.Base(r.URL.Path)])
		}))
		t.Cleanup(member.Close)
		err := CheckNotWidened(t.Context(), &rest.Config{Host: member.URL}, "from", "to")
		if (err == nil) != c.passes {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
