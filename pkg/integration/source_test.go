package integration

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestASourceNeedsAnIntegrationOfItsTypeServerUserAndPath(t *testing.T) {
	var all []v1alpha1.Integration
	for address, kind := range map[string]v1alpha1.IntegrationType{
		"https://git.example.com/shop":   v1alpha1.IntegrationGitRepository,
		"ssh://git@git.example.com/shop": v1alpha1.IntegrationGitRepository,
		"oci://r.example.com/shop":       v1alpha1.IntegrationRegistry,
		"oci://r.example.com/charts":     v1alpha1.IntegrationChartRepository,
		"https://charts.example.com":     v1alpha1.IntegrationChartRepository,
	} {
		spec := v1alpha1.IntegrationSpec{Type: kind, URL: address, NamespaceSelector: &metav1.LabelSelector{}}
		all = append(all, v1alpha1.Integration{Spec: spec})
	}
	for address, offered := range map[string]bool{
		"https://git.example.com/shop/web.git":  true,
		"ssh://git@git.example.com:22/shop/web": true,
		"oci://r.example.com/shop/web":          true,
		"oci://r.example.com/charts/web":        true,
		"https://git.example.com/shopping/web":  false,
		"http://git.example.com/shop/web":       false,
		"ssh://other@git.example.com/shop/web":  false,
		"ssh://git@git.example.com:23/shop/web": false,
		"https://charts.example.com/web":        false,
	} {
		repository, err := ParseSource(address)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := ForSource(all, repository, User{Namespace: "shop"}); (err == nil) != offered {
			t.Errorf("%s: %v", address, err)
		}
	}
}
