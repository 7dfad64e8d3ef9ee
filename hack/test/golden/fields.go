package golden

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Fill gives each stored field behind a pointer a value of its own, so that a field which is lost, or taken for
// another, shows. The result is the same each time. It would not pass validation.
func Fill(t *testing.T, pointer any) {
	f := &filler{t: t}
	f.fill(reflect.ValueOf(pointer).Elem(), "value")
}

type filler struct {
	t *testing.T
	// count numbers the values.
	count int
}

func (f *filler) fill(v reflect.Value, name string) {
	f.count++
	if text := f.jsonFor(v.Type()); text != "" {
		if err := json.Unmarshal([]byte(text), v.Addr().Interface()); err != nil {
			f.t.Fatalf("filling %s: %v", name, err)
		}
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprint(name, "-", f.count))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(f.count))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem(), name)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		f.fill(v.Index(0), name)
	case reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		f.fill(key, "key")
		f.fill(value, name)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for _, field := range storedFields(v.Type()) {
			f.fill(v.FieldByIndex(field.Index), field.Name)
		}
	default:
		f.t.Fatalf("%s is a %s, for which Fill has no value yet", name, v.Type())
	}
}

// jsonFor returns a value of a type that cannot be filled field by field, or else "".
func (f *filler) jsonFor(t reflect.Type) string {
	switch t.String() {
	case "time.Time", "v1.Time":
		return fmt.Sprintf(`"2030-01-02T03:%02d:%02dZ"`, f.count/60%60, f.count%60)
	case "v1.Duration":
		return fmt.Sprintf(`"%ds"`, f.count)
	case "intstr.IntOrString":
		return fmt.Sprintf(`"%d%%"`, f.count)
	case "resource.Quantity":
		return fmt.Sprintf(`"%dMi"`, f.count)
	case "[]uint8":
		return `"Ynl0ZXM="`
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return fmt.Sprintf(`{"number":%d}`, f.count)
	}
	return ""
}

// storedFields leaves out the fields that no encoding has, and the kind, which an encoder sets.
func storedFields(t reflect.Type) (fields []reflect.StructField) {
	for field := range t.Fields() {
		isEncoded := field.Tag.Get("json") != "-" || field.Tag.Get("protobuf") != ""
		if field.IsExported() && isEncoded && field.Name != "TypeMeta" {
			fields = append(fields, field)
		}
	}
	return fields
}

// ExpectEveryField fails the test if a stored field of one of this project's types is set in none of some values.
func ExpectEveryField(t *testing.T, values ...any) {
	t.Helper()
	if missing := unsetFields(values); len(missing) > 0 {
		t.Errorf("no file in testdata has %s. If %s is out, raise golden.Release. If not, delete its files. "+
			"Then run the tests again, and commit the files that they add", strings.Join(missing, ", "), Release)
	}
}

// unsetFields returns each as Type.Field. It does not look into a field that is unset.
func unsetFields(values []any) []string {
	isSet := map[string]bool{}
	for _, value := range values {
		noteFields(reflect.ValueOf(value), isSet)
	}
	maps.DeleteFunc(isSet, func(_ string, set bool) bool { return set })
	return slices.Sorted(maps.Keys(isSet))
}

func noteFields(v reflect.Value, isSet map[string]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		noteFields(v.Elem(), isSet)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			noteFields(item, isSet)
		}
	case reflect.Struct:
		if !strings.HasPrefix(v.Type().PkgPath(), "github.com/flotilla-dev/") {
			return
		}
		for _, field := range storedFields(v.Type()) {
			name := v.Type().Name() + "." + field.Name
			value := v.FieldByIndex(field.Index)
			isSet[name] = isSet[name] || !value.IsZero()
			noteFields(value, isSet)
		}
	}
}
