package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

const registryIntegration = `
apiVersion: v1
kind: Secret
metadata: {name: registry, namespace: ` + fleet.Namespace + `}
stringData: {username: %q, password: %q, ca.crt: %q}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: registry}
spec:
  type: Registry
  url: oci://%s/shop
  secretRef: {name: registry}
  namespaceSelector: {}
`

// promote takes one version of an image through three environments, and leaves the next waiting before production.
func promote(ctx context.Context, sh shell, f *fleet.Fleet) error {
	registry, err := f.StartRegistry(ctx)
	if err != nil {
		// The rest of the demo needs no registry, so nobody has to install one for it.
		fmt.Println("\nLeaving out the three environments, because no registry starts:", err)
		return nil
	}
	publish := func(tag string) error {
		fmt.Printf("\nPushing the image shop/web:%s.\n", tag)
		_, err := sources.PushImage(ctx, registry, "shop/web", tag, tag)
		return err
	}
	if err := publish("1.0.0"); err != nil {
		return err
	}
	if err := createEnvironments(ctx, f, registry); err != nil {
		return err
	}
	const await = "kubectl wait bundle/web-production --timeout=2m --for=jsonpath="
	const awaitOffer = await + "{.status.promotion.reason}=AwaitingPromotion"
	if err := sh.run(ctx, awaitOffer, "flotilla promote web-production --yes --wait"); err != nil {
		return err
	}
	if err := publish("1.1.0"); err != nil {
		return err
	}
	return sh.run(ctx, "flotilla refresh web-dev", awaitOffer, "flotilla versions")
}

func createEnvironments(ctx context.Context, f *fleet.Fleet, registry *fleet.Registry) error {
	secret, err := sources.RegistrySecret(registry)
	if err != nil {
		return err
	}
	example, err := os.ReadFile("artifacts/examples/promotion/bundles.yaml")
	if err != nil {
		return err
	}
	manifests := fmt.Sprintf(registryIntegration, registry.Username, registry.Password, secret["ca.crt"], registry.Address)
	manifests += "---\n" + strings.ReplaceAll(string(example), "registry.example.com", registry.Address)
	_, err = fleet.Kubectl(ctx, f.Host.Kubeconfig, manifests, "create", "-f", "-")
	return err
}
