package registry

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Category makes `kubectl get flotilla` list every kind.
const Category = "flotilla"

// Column is one column of what `kubectl get` prints.
type Column struct {
	Name        string
	Type        string
	Description string
	Cell        func(runtime.Object) any
}

// Table prints the name, the Columns, the age and, for -o wide, the Wide columns.
type Table struct {
	Columns []Column
	Wide    []Column
}

// ConvertToTable returns a row for an object, or for each item of a list.
func (t Table) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	rows, err := table.MetaToTableRow(object,
		func(object runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
			return slices.Concat([]any{name}, cells(t.Columns, object), []any{age}, cells(t.Wide, object)), nil
		})
	if err != nil {
		return nil, err
	}
	result := &metav1.Table{Rows: rows}
	if list, err := meta.ListAccessor(object); err == nil {
		result.ResourceVersion = list.GetResourceVersion()
		result.Continue = list.GetContinue()
		result.RemainingItemCount = list.GetRemainingItemCount()
	} else if common, err := meta.CommonAccessor(object); err == nil {
		result.ResourceVersion = common.GetResourceVersion()
	}
	if o, ok := options.(*metav1.TableOptions); !ok || o == nil || !o.NoHeaders {
		result.ColumnDefinitions = slices.Concat(
			[]metav1.TableColumnDefinition{
				{Name: "Name", Type: "string", Format: "name", Description: "The name of the object."},
			},
			definitions(t.Columns, 0),
			[]metav1.TableColumnDefinition{
				{Name: "Age", Type: "string", Description: "How long ago the object was created."},
			},
			definitions(t.Wide, 1),
		)
	}
	return result, nil
}

func cells(columns []Column, object runtime.Object) []any {
	cells := make([]any, len(columns))
	for i, column := range columns {
		cells[i] = column.Cell(object)
	}
	return cells
}

func definitions(columns []Column, priority int32) []metav1.TableColumnDefinition {
	definitions := make([]metav1.TableColumnDefinition, len(columns))
	for i, c := range columns {
		definitions[i] = metav1.TableColumnDefinition{
			Name: c.Name, Type: c.Type, Description: c.Description, Priority: priority,
		}
	}
	return definitions
}
