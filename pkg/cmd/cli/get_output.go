package cli

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/reach"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const getFormats = "wide, name, json, yaml, custom-columns=COLUMNS, jsonpath=TEMPLATE and go-template=TEMPLATE"

// getOutput prints the answers of members.
type getOutput struct {
	print func([]reach.Answer) error
	// isOneDocument is true if print must be called only once, with all answers.
	isOneDocument bool
}

// chooseOutput reads --output, and notes in the question whether whole objects are needed.
func (g *getVerb) chooseOutput() (getOutput, error) {
	asTable := getOutput{print: func(answers []reach.Answer) error {
		g.table.Now = time.Now()
		return g.table.Print(g.Out, answers)
	}}
	switch g.format {
	case "", "wide":
		g.question.AsTable = true
		g.table.Wide = g.format == "wide"
		g.table.ShowNamespace = g.allNamespaces
		return asTable, nil
	case "name":
		g.question.AsTable = true
		return getOutput{print: g.printNames}, nil
	case formatJSON, formatYAML:
		printList := func(answers []reach.Answer) error { return printAs(g.Out, g.format, listOf(answers)) }
		return getOutput{print: printList, isOneDocument: true}, nil
	}
	switch format, text, _ := strings.Cut(g.format, "="); {
	case text == "":
	case format == "custom-columns":
		var err error
		g.table.Custom, err = reach.ParseCustomColumns(text)
		return asTable, err
	case format == "jsonpath":
		printer, err := printers.NewJSONPathPrinter(text)
		if err != nil {
			return getOutput{}, err
		}
		printer.AllowMissingKeys(true)
		return g.templateOutput(printer), nil
	case format == "go-template":
		printer, err := printers.NewGoTemplatePrinter([]byte(text))
		return g.templateOutput(printer), err
	}
	return getOutput{}, fmt.Errorf("%q is none of %s", g.format, getFormats)
}

// printNames prints a line for each object, with its member and its name as kubectl takes it.
func (g *getVerb) printNames(answers []reach.Answer) error {
	for _, answer := range answers {
		kind := schema.GroupKind{Group: answer.Kind.Group, Kind: strings.ToLower(answer.Kind.Name)}
		for _, row := range answer.Rows {
			g.say("%s %s", answer.Member, message.Clean(kind.String()+"/"+row.Object.GetName()))
		}
	}
	return nil
}

func (g *getVerb) templateOutput(printer printers.ResourcePrinter) getOutput {
	return getOutput{isOneDocument: true, print: func(answers []reach.Answer) error {
		var text strings.Builder
		if err := printer.PrintObj(&unstructured.Unstructured{Object: listOf(answers)}, &text); err != nil {
			return err
		}
		// Templates often set their columns apart with tabs.
		columns := strings.Split(text.String(), "\t")
		for i := range columns {
			columns[i] = message.Escape(columns[i])
		}
		_, err := io.WriteString(g.Out, strings.Join(columns, "\t"))
		return err
	}}
}

// listOf returns the objects of all answers as one List. Like kubectl, it leaves out their managedFields.
func listOf(answers []reach.Answer) map[string]any {
	var objects []any
	for _, answer := range answers {
		for _, row := range answer.Rows {
			annotations := map[string]string{}
			maps.Copy(annotations, row.Object.GetAnnotations())
			annotations[v1alpha1.AnnotationMember] = answer.Member
			row.Object.SetAnnotations(annotations)
			row.Object.SetManagedFields(nil)
			objects = append(objects, row.Object.Object)
		}
	}
	return list(objects)
}
