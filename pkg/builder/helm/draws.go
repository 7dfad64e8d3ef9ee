package helm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// maxDraws bounds the draws of one render, all of which the member's record has to hold.
// A draw is one result of a function that is random or reads the clock.
const maxDraws = 1000

// drawing are the functions whose result differs from one call to the next.
var drawing = []string{
	"randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "shuffle", "now", "ago",
	"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
	"genSignedCert", "genSignedCertWithKey",
	"bcrypt", "htpasswd", "encryptAES",
}

// dating has the functions that take the present time if they are given no other, each with the index of that argument.
var dating = map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0}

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
	if r.StandIn || r.probe != nil {
		// These would fail on a made-up value, where they succeed on the real value.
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
	current := r.scopes[len(r.scopes)-1]
	site := current.nextSite(function)
	if r.probe != nil {
		return resultsOf(original.Type(), r.probe.value(site, function, arguments))
	}
	text := r.textOf(function, arguments)
	current.calls[text]++
	key := r.key(current.name, text, current.calls[text])
	if i, repeated := r.called[key]; repeated {
		return resultsOf(original.Type(), r.output.Calls[i].Draw.Current())
	}
	if len(r.output.Calls) == maxDraws {
		panic(fmt.Errorf("a chart may draw at most %d random values", maxDraws))
	}

	drawn, known := r.earlier(current, site, text)
	if !known {
		results := original.Call(arguments)
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		drawn = chart.Draw{Value: encode(results[0].Interface())}
	}
	drawn.Function = function
	drawn.Call = digest(text)
	r.called[key] = len(r.output.Calls)
	r.output.Calls = append(r.output.Calls, chart.Call{
		Site: site, Key: key, File: digest(current.file), Draw: drawn, Fresh: !known, Issuer: issuerOf(function, arguments),
	})
	// A fresh value is decoded too, so that it is exactly what every later render gets.
	return resultsOf(original.Type(), drawn.Current())
}

// earlier returns the draw that the request has for the latest call of a scope.
func (r *rendering) earlier(current scope, site, text string) (chart.Draw, bool) {
	if drawn, assigned := r.Assigned[site]; assigned {
		fitsArguments := drawn.Call == "" || drawn.Call == digest(text)
		return drawn, drawn.Value != nil && fitsArguments
	}
	occurrence := current.calls[text]
	if drawn, known := r.Draws[r.key(current.name, text, occurrence)]; known {
		return drawn, true
	}
	// In records of the second release, all inclusions of a file share its draws.
	drawn, known := r.Draws[r.key(current.file, text, occurrence)]
	return drawn, known && drawn.IsLegacy()
}

// textOf returns a call's function and arguments, as they were before any certificate among them was renewed.
func (r *rendering) textOf(function string, arguments []reflect.Value) string {
	text := function
	for _, argument := range arguments {
		text += " " + string(encode(argument.Interface()))
	}
	for renewed, original := range r.Originals {
		text = strings.ReplaceAll(text, string(encode(renewed)), string(encode(original)))
	}
	return text
}

// key returns the key of a draw. Its form must never change, because members' records hold draws under these keys.
func (r *rendering) key(scope, call string, occurrence int) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d %s", r.Reseed, scope, occurrence, call)))
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// issuerOf returns the authority that a call signs with, if it signs with one.
func issuerOf(function string, arguments []reflect.Value) (issuer chart.Certificate) {
	if strings.HasPrefix(function, "genSignedCert") {
		_ = json.Unmarshal(encode(arguments[4].Interface()), &issuer) // It has the same two fields.
	}
	return issuer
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
