package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

type fields = map[string]any

var vocabulary = strings.Fields(`the a of to is if when which must may each selector label namespace volume secret key
	name path port target scrape interval timeout rule alert receiver route storage retention replica container image
	probe policy default optional required value list endpoint certificate header request limit sample series shard
	defines specifies selects overrides`)

// generateMonitoringStack returns about 3.7 MB in the shape of kube-prometheus: 10 CRDs with deep, wordy
// schemas, and 120 other objects, among them dashboards and custom resources. It is the same each time.
func generateMonitoringStack() []fields {
	random := rand.New(rand.NewPCG(1, 1))
	// Real schemas repeat their descriptions too, and compress about as well as these.
	sentences := make([]string, 1000)
	for i := range sentences {
		for range 8 + random.IntN(24) {
			sentences[i] += vocabulary[random.IntN(len(vocabulary))] + " "
		}
	}
	sentence := func() string { return sentences[random.IntN(len(sentences))] }
	var schemaOf func(widths ...int) fields
	schemaOf = func(widths ...int) fields {
		if len(widths) == 0 {
			return fields{"type": "string", "description": sentence()}
		}
		properties := fields{}
		for i := range widths[0] {
			properties[fmt.Sprint(vocabulary[random.IntN(len(vocabulary))], i)] = schemaOf(widths[1:]...)
		}
		return fields{"type": "object", "description": sentence(), "properties": properties}
	}

	const group = "monitoring.example.com"
	var objects []fields
	add := func(apiVersion, kind, name string, object fields) {
		object["apiVersion"] = apiVersion
		object["kind"] = kind
		object["metadata"] = fields{"name": name}
		objects = append(objects, object)
	}
	for i, width := range []int{25, 23, 20, 18, 16, 15, 4, 3, 2, 1} {
		plural := fmt.Sprintf("monitor%ds", i)
		add("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, fields{"spec": fields{
			"group": group, "scope": "Namespaced", "names": fields{"kind": fmt.Sprint("Monitor", i), "plural": plural},
			"versions": []any{fields{"name": "v1", "served": true, "storage": true, "schema": fields{
				"openAPIV3Schema": fields{"type": "object", "properties": fields{"spec": schemaOf(width, 5, 5, 4)}},
			}}},
		}})
	}
	for i := range 36 {
		var dashboard strings.Builder
		for dashboard.Len() < 22_000 {
			fmt.Fprintf(&dashboard, "{\"title\": %q},\n", sentence())
		}
		add("v1", "ConfigMap", fmt.Sprint("dashboard-", i), fields{
			"data": fields{"dashboard.json": dashboard.String()},
		})
	}
	for i := range 24 {
		add(group+"/v1", fmt.Sprint("Monitor", 6+i%4), fmt.Sprint("monitor-", i), fields{"spec": fields{}})
	}
	for i := range 10 {
		const rbac = "rbac.authorization.k8s.io"
		name := fmt.Sprint("part-", i)
		pods := fields{"app": name}
		add("v1", "ServiceAccount", name, fields{})
		add("v1", "Service", name, fields{"spec": fields{"selector": pods, "ports": []any{fields{"port": 8080}}}})
		add("networking.k8s.io/v1", "NetworkPolicy", name, fields{
			"spec": fields{"podSelector": fields{"matchLabels": pods}},
		})
		add(rbac+"/v1", "ClusterRole", name, fields{
			"rules": []any{fields{"apiGroups": []any{""}, "resources": []any{"pods"}, "verbs": []any{"list"}}},
		})
		add(rbac+"/v1", "ClusterRoleBinding", name, fields{
			"roleRef":  fields{"apiGroup": rbac, "kind": "ClusterRole", "name": name},
			"subjects": []any{fields{"kind": "ServiceAccount", "name": name, "namespace": "default"}},
		})
		add("apps/v1", "Deployment", name, fields{"spec": fields{"selector": fields{
			"matchLabels": pods,
		}, "template": fields{
			"metadata": fields{"labels": pods},
			"spec": fields{
				"serviceAccountName": name,
				"containers":         []any{fields{"name": name, "image": "example.com/" + name}},
			},
		}}})
	}
	return objects
}
