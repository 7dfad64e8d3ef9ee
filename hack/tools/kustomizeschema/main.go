// Command kustomizeschema writes the OpenAPI schema from which kustomize learns how to merge the lists of a Bundle.
// Run it from the top of the checkout.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/openapi"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	output = "artifacts/kustomize/schema.json"

	kindKey     = "x-kubernetes-group-version-kind"
	mergeKey    = "x-kubernetes-patch-merge-key"
	strategyKey = "x-kubernetes-patch-strategy"
)

type object = map[string]any

func main() {
	text, err := json.MarshalIndent(document(), "", "  ")
	if err != nil {
		log.Fatal(err)
	}
	err = os.WriteFile(output, append(text, '\n'), 0o644) //nolint:gosec // It is published.
	if err != nil {
		log.Fatal(err)
	}
}

func document() object {
	all := definitions(openapi.GetOpenAPIDefinitions(spec.MustCreateRef))
	version := v1alpha1.SchemeGroupVersion
	schemas, paths := object{}, object{}
	for _, k := range []struct{ kind, model, scope string }{
		{v1alpha1.KindBundle, v1alpha1.Bundle{}.OpenAPIModelName(), "namespaces/{namespace}/"},
		{v1alpha1.KindClusterBundle, v1alpha1.ClusterBundle{}.OpenAPIModelName(), ""},
	} {
		kind := object{"group": version.Group, "version": version.Version, "kind": k.kind}
		schemas[k.model] = object{
			"type": "object", kindKey: []any{kind},
			"properties": object{"spec": all.keyedLists(all[k.model].Schema.Properties["spec"])},
		}
		// kustomize tells by the path whether a kind has a namespace.
		path := "/apis/" + version.String() + "/" + k.scope + strings.ToLower(k.kind) + "s/{name}"
		paths[path] = object{"get": object{kindKey: kind}}
	}
	return object{
		"swagger": "2.0", "info": object{"title": "Flotilla", "version": version.Version},
		"definitions": schemas, "paths": paths,
	}
}

type definitions map[string]common.OpenAPIDefinition

// keyedLists returns as much of a schema as leads to lists that are merged by a key, or nil if it has none.
// kustomize needs no more than that.
func (d definitions) keyedLists(schema spec.Schema) object {
	if model := schema.Ref.String(); model != "" {
		schema = d[model].Schema
	}
	if key, keyed := schema.Extensions.GetString(mergeKey); keyed {
		items := d.keyedLists(*schema.Items.Schema)
		if items == nil {
			items = object{"type": "object"}
		}
		return object{"type": "array", "items": items, mergeKey: key, strategyKey: "merge"}
	}
	properties := object{}
	for name, property := range schema.Properties {
		if below := d.keyedLists(property); below != nil {
			properties[name] = below
		}
	}
	if len(properties) == 0 {
		return nil
	}
	return object{"type": "object", "properties": properties}
}
