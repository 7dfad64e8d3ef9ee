// Command apidocs writes docs/reference/api.md from the API's types and their OpenAPI
// descriptions. Run it from the top of the checkout.
package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/openapi"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const output = "docs/reference/api.md"

//go:embed header.md
var header string

func main() {
	if err := os.WriteFile(output, []byte(reference()), 0o644); err != nil { //nolint:gosec // A page of the manual is for all to read.
		log.Fatal(err)
	}
}

// page writes a section for each type, in the order in which a reader meets them.
type page struct {
	strings.Builder
	definitions map[string]common.OpenAPIDefinition
	seen        map[reflect.Type]bool
}

func reference() string {
	p := page{definitions: openapi.GetOpenAPIDefinitions(spec.MustCreateRef), seen: map[reflect.Type]bool{}}
	p.WriteString(header)
	for _, kind := range []any{
		v1alpha1.MemberCluster{}, v1alpha1.Bundle{}, v1alpha1.ClusterBundle{}, v1alpha1.BundleRevision{},
		v1alpha1.ClusterBundleRevision{}, v1alpha1.Integration{}, v1alpha1.ChartPart{},
		v1alpha1.Approval{}, v1alpha1.Rollback{}, v1alpha1.Refresh{}, v1alpha1.Rebalance{}, v1alpha1.Promotion{}, v1alpha1.Preview{},
		v1alpha1.TreeOptions{}, v1alpha1.Tree{}, v1alpha1.LogOptions{},
	} {
		p.section("##", reflect.TypeOf(kind))
	}
	return p.String()
}

func (p *page) section(level string, t reflect.Type) {
	if p.seen[t] {
		return
	}
	p.seen[t] = true
	schema := p.definitions[reflect.New(t).Interface().(interface{ OpenAPIModelName() string }).OpenAPIModelName()].Schema
	fmt.Fprintf(p, "\n%s %s\n\n%s\n\n| Field | Type | Default | Description |\n|---|---|---|---|\n", level, t.Name(), prose(schema.Description))
	var below []reflect.Type
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		// The fields of inline structs count, but not those of the metadata.
		if name == "" || len(field.Index) > 1 && !ours(t.Field(field.Index[0]).Type) {
			continue
		}
		property := schema.Properties[name]
		description, values, _ := strings.Cut(strings.TrimPrefix(property.Description, name+" "), "\n\nPossible enum values:\n")
		description = prose(description)
		for value := range strings.Lines(values) {
			description += "<br>" + prose(strings.ReplaceAll(strings.TrimPrefix(value, " - "), `"`, ""))
		}
		fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", name, typeName(field.Type, &below), fallback(property, slices.Contains(schema.Required, name)), description)
	}
	for _, t := range below {
		p.section("###", t)
	}
}

func ours(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[v1alpha1.Bundle]().PkgPath()
}

var plainNames = map[string]string{
	"RawExtension": "any object", "Patch": "object or list", "Duration": "duration", "Time": "time",
	"IntOrString": "number or percentage", "Quantity": "quantity", "int32": "integer", "int64": "integer", "bool": "boolean",
}

// typeName names a type for a reader, and notes those that need a section.
func typeName(t reflect.Type, below *[]reflect.Type) string {
	switch kind := t.Kind(); {
	case plainNames[t.Name()] != "":
		return plainNames[t.Name()]
	case kind == reflect.Pointer:
		return typeName(t.Elem(), below)
	case kind == reflect.Slice:
		return "list of " + typeName(t.Elem(), below)
	case kind == reflect.Map:
		return "map of " + typeName(t.Elem(), below)
	case kind == reflect.String:
		return "string"
	case ours(t):
		*below = append(*below, t)
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	}
	return t.Name()
}

func fallback(property spec.Schema, required bool) string {
	if required {
		return "required"
	}
	value, err := json.Marshal(property.Default)
	if err != nil || slices.Contains([]string{"null", `""`, "0", "false", "{}"}, string(value)) {
		return ""
	}
	return "`" + strings.Trim(string(value), `"`) + "`"
}

var escape = strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;", "$", `\$`)

func prose(text string) string { return escape.Replace(strings.Join(strings.Fields(text), " ")) }
