package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/chart/v2"
)

// checkSchemas refuses a schema that Helm would have to download a part of. The child process could
// not, and would fail with a message about sockets.
func checkSchemas(c *helm.Chart) error {
	var schema any
	if json.Unmarshal(c.Schema, &schema) == nil { // Helm says what is wrong with one that does not parse.
		root, _ := schema.(map[string]any)
		own, _ := root["$id"].(string)
		if address := externalReference(schema, own); address != "" {
			return fmt.Errorf("%s/values.schema.json refers to %s, and a chart is rendered with no network; "+
				"set skipSchemaValidation", c.ChartFullPath(), address)
		}
	}
	for _, dependency := range c.Dependencies() {
		if err := checkSchemas(dependency); err != nil {
			return err
		}
	}
	return nil
}

// externalReference returns the first $ref to a web address other than the schema's own, or "".
func externalReference(schema any, own string) string {
	var children []any
	switch schema := schema.(type) {
	case []any:
		children = schema
	case map[string]any:
		reference, _ := schema["$ref"].(string)
		address, _, _ := strings.Cut(reference, "#")
		if strings.HasPrefix(address, "http") && address != own {
			return address
		}
		for _, key := range slices.Sorted(maps.Keys(schema)) {
			children = append(children, schema[key])
		}
	}
	for _, child := range children {
		if address := externalReference(child, own); address != "" {
			return address
		}
	}
	return ""
}
