package helm

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// valuesOf returns the values as Helm would have read them. A number from a file of values is a float there,
// and one from --set is an integer. Templates print the two differently.
func valuesOf(request *chart.Request) (map[string]any, error) {
	values := map[string]any{}
	if err := json.Unmarshal(request.Values, &values); err != nil {
		return nil, err
	}
	if len(request.Integers) == 0 {
		return values, nil
	}
	exact, err := manifest.Decode(request.Values)
	if err != nil {
		return nil, err
	}
	withIntegers(values, exact, nil, request.Integers)
	return values, nil
}

// withIntegers returns a value with the whole numbers of an exact copy, at some pointers. It changes it in place.
func withIntegers(value, exact any, at manifest.Pointer, pointers []string) any {
	switch exact := exact.(type) {
	case int64:
		if slices.Contains(pointers, at.String()) {
			return exact
		}
	case map[string]any:
		fields := value.(map[string]any)
		for key := range fields {
			fields[key] = withIntegers(fields[key], exact[key], at.Child(key), pointers)
		}
	case []any:
		items := value.([]any)
		for i := range items {
			items[i] = withIntegers(items[i], exact[i], at.Child(strconv.Itoa(i)), pointers)
		}
	}
	return value
}
