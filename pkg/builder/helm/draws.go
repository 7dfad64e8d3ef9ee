package helm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

const (
	enterFunction = "flotillaEnter"
	leaveFunction = "flotillaLeave"
	// maxDraws bounds the draws of one render, all of which the member's record has to hold.
	// A draw is one result of a function that is random or reads the clock.
	maxDraws = 1000
)

// drawing are the functions whose result differs from one call to the next.
var drawing = []string{
	"randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "shuffle", "now", "ago",
	"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
	"genSignedCert", "genSignedCertWithKey",
	"bcrypt", "htpasswd", "encryptAES",
}

// dating has the functions that take the present time if they are given no other, each with the index of that argument.
var dating = map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0}

// scope is one execution of a template file.
type scope struct {
	name string
	// calls counts the draws so far, by function and arguments.
	calls map[string]int
}

// markTemplates makes each template say when it begins and ends, without moving any of its lines. That gives each
// template its own draws. So a template gets the same values when another includes it to take its checksum, and
// a new template does not change the values of the others.
func markTemplates(c *helm.Chart) {
	// The aliases of one subchart share their templates.
	c.Templates = slices.Clone(c.Templates)
	for i, file := range c.Templates {
		if file != nil && !strings.HasPrefix(path.Base(file.Name), "_") {
			enter := fmt.Sprintf("{{%s %q}}", enterFunction, path.Join(c.ChartFullPath(), file.Name))
			marked := slices.Concat([]byte(enter), file.Data, []byte("{{"+leaveFunction+"}}"))
			c.Templates[i] = &common.File{Name: file.Name, Data: marked}
		}
	}
	for _, dependency := range c.Dependencies() {
		markTemplates(dependency)
	}
}

func (r *rendering) enter(name string) string {
	if len(r.scopes) == 0 {
		r.begin(name)
	}
	r.scopes = append(r.scopes, scope{name: name, calls: map[string]int{}})
	return ""
}

func (r *rendering) leave() string {
	current := r.scopes[len(r.scopes)-1]
	for call, count := range current.calls {
		if _, more := r.Draws[r.key(current, call, count+1)]; more {
			for n := range count {
				r.output.Moved = append(r.output.Moved, r.key(current, call, n+1))
			}
		}
	}
	r.scopes = r.scopes[:len(r.scopes)-1]
	return ""
}

// repeatable returns functions that take the place of those whose results vary.
func (r *rendering) repeatable() template.FuncMap {
	originals := sprig.TxtFuncMap()
	functions := template.FuncMap{"keys": sortedKeys, "values": sortedValues}
	wrap := func(name string, call func(original reflect.Value, arguments []reflect.Value) []reflect.Value) {
		original := reflect.ValueOf(originals[name])
		wrapper := func(arguments []reflect.Value) []reflect.Value { return call(original, arguments) }
		functions[name] = reflect.MakeFunc(original.Type(), wrapper).Interface()
	}
	for _, name := range drawing {
		wrap(name, func(original reflect.Value, arguments []reflect.Value) []reflect.Value {
			return r.draw(name, original, arguments)
		})
	}
	for name, at := range dating {
		wrap(name, func(original reflect.Value, arguments []reflect.Value) []reflect.Value {
			switch arguments[at].Interface().(type) {
			case time.Time, *time.Time, int, int32, int64:
			default:
				arguments[at] = r.draw("now", reflect.ValueOf(time.Now), nil)[0]
			}
			return original.Call(arguments)
		})
	}
	if r.StandIn {
		// These would fail on a stand-in, where they succeed on the real value.
		for _, name := range []string{"buildCustomCert", "decryptAES"} {
			wrap(name, func(original reflect.Value, arguments []reflect.Value) []reflect.Value {
				return r.draw(name, original, arguments)
			})
		}
	}
	return functions
}

// draw returns what a call returned earlier, or else makes the call. It fails by panicking, which the template
// package turns into an error at the place of the call.
func (r *rendering) draw(function string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	if r.StandIn {
		return resultsOf(original.Type(), standIn(function, arguments))
	}
	key := r.keyOf(function, arguments)
	drawn, known := r.Draws[key]
	if !known {
		drawn, known = r.output.Fresh[key]
	}
	if !known {
		results := original.Call(arguments)
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		if r.output.Fresh == nil {
			r.output.Fresh = chart.Draws{}
		}
		drawn = chart.Draw{Function: function, Value: encode(results[0].Interface())}
		r.output.Fresh[key] = drawn
	}
	r.used[key] = true
	if len(r.used) > maxDraws {
		panic(fmt.Errorf("a chart may draw at most %d random values", maxDraws))
	}
	// A fresh value is decoded too, so that it is exactly what every later render gets.
	return resultsOf(original.Type(), drawn.Value)
}

// keyOf counts a call, and returns its key.
func (r *rendering) keyOf(function string, arguments []reflect.Value) string {
	call := function
	for _, argument := range arguments {
		call += " " + string(encode(argument.Interface()))
	}
	current := r.scopes[len(r.scopes)-1]
	current.calls[call]++
	return r.key(current, call, current.calls[call])
}

// key returns the key of a draw. Its form must never change, because members' records hold draws under these keys.
func (r *rendering) key(current scope, call string, occurrence int) string {
	// The name of the top chart is left out, so that a fork or a renamed chart keeps its draws.
	_, file, _ := strings.Cut(current.name, "/")
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d %s", r.Reseed, file, occurrence, call)))
}

func encode(value any) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// resultsOf returns the results of a function that succeeds with a value.
func resultsOf(function reflect.Type, value json.RawMessage) []reflect.Value {
	result := reflect.New(function.Out(0))
	if err := json.Unmarshal(value, result.Interface()); err != nil {
		panic(fmt.Errorf("what the record has of this call is damaged: %w", err))
	}
	if function.NumOut() > 1 {
		return []reflect.Value{result.Elem(), reflect.Zero(function.Out(1))}
	}
	return []reflect.Value{result.Elem()}
}

// standIn returns a value of the type and, where a template may care, the length that the call would give.
func standIn(function string, arguments []reflect.Value) json.RawMessage {
	const text = "(drawn for each member)"
	switch function {
	case "randAlpha", "randAlphaNum", "randAscii":
		return encode(strings.Repeat("x", max(0, int(arguments[0].Int()))))
	case "randNumeric":
		return encode(strings.Repeat("0", max(0, int(arguments[0].Int()))))
	case "randBytes":
		return encode(make([]byte, max(0, arguments[0].Int())))
	case "randInt", "shuffle":
		return encode(arguments[0].Interface())
	case "uuidv4":
		return encode("00000000-0000-4000-8000-000000000000")
	case "now":
		return encode(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))
	case "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
		"genSignedCert", "genSignedCertWithKey", "buildCustomCert":
		return encode(map[string]string{"Cert": text, "Key": text})
	}
	return encode(text)
}

func sortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

func sortedValues(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}
