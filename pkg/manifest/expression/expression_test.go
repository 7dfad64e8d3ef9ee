package expression

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

var language = NewLanguage(Limits{Cost: 100_000, Bytes: 4 << 20}, cel.Variable("object", cel.DynType))

func variables() map[string]any {
	return map[string]any{"object": map[string]any{
		"name": "eu-west-1", "long": strings.Repeat("a", 5000), "n": int64(3), "labels": map[string]any{"a": "1"},
		"conditions": []any{map[string]any{"type": "Ready", "status": "True"}},
	}}
}

func TestChargingChangesNoResult(t *testing.T) {
	env, err := language.setUp()
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{
		`object.name.replace('-', '_').upperAscii() + '!'`, `object.name.split('-').join('.')`,
		`'%s has %.2f'.format([object.name, 1.5])`,
		`object.name.matches('^[a-z0-9-]{1,63}$')`, `object.name.find('[0-9]+')`,
		`object.name.findAll('[a-z]+').size()`, `matches(object.name, 'eu')`,
		`object.conditions.exists(c, c.type == 'Ready' && c.status != 'False')`,
		`object.conditions.filter(c, has(c.type)).map(c, c.type)[0]`,
		`object.?missing.orValue('none')`, `object.labels[?'b'].or(object.labels[?'a']).value()`,
		`'a' in object.labels && object.n in [1, 3]`,
		`object.labels.transformMap(k, v, k + v).a`, `object.labels.transformMapEntry(k, v, {v: k})['1']`,
		`object.labels.all(k, v, v != '')`,
		`lists.range(5).reverse().sort().distinct().sum()`, `[[1], [2]].flatten().sortBy(x, -x)[0]`,
		`sets.contains([1, 2], [1])`,
		`quantity('1e3').add(quantity('500m')).isGreaterThan(quantity('1Ki'))`, `semver('1.2.3').minor()`,
		`cidr('10.0.0.0/8').containsIP('10.1.1.1')`,
		`int('7') * object.n`, `object.n > 2 ? 'many' : 'few'`, `object.missing == 1 || true`, `object.missing == 1`,
		`object.n + 'a'`, `object.n.size()`,
		`timestamp('2026-01-01T00:00:00Z').getFullYear()`, `string(duration('90s'))`, `-object.n`, `!(object.n == 3.0)`,
		`type(object.n) == int`,
	} {
		ast, issues := env.Compile(source)
		if issues.Err() != nil {
			t.Fatalf("%s: %v", source, issues.Err())
		}
		plain, err := env.Program(ast)
		if err != nil {
			t.Fatal(err)
		}
		want, _, wantErr := plain.Eval(variables())
		got, _, err := language.Eval(nil, source, variables())
		if (err == nil) != (wantErr == nil) || err == nil && got != want {
			t.Errorf("%s: got %v and %v, want %v and %v", source, got, err, want, wantErr)
		}
	}
}

func bombs() map[string]string {
	a := "'" + strings.Repeat("a", 100) + "'"
	shared := "x30 == x30"
	for i := 30; i > 0; i-- {
		shared = fmt.Sprintf("[dyn([x%d,x%[1]d])].all(x%d,%s)", i-1, i, shared)
	}
	return map[string]string{
		"replace": strings.ReplaceAll(`A.replace('a',A).replace('a',A.replace('a',A).replace('a',A))`, "A",
			a),
		"replace of empty":  `object.long.replace('', object.long)`,
		"ignored by ||":     `object.long.replace('a', object.long) == '' || true`,
		"join":              `object.long.split('').join(object.long)`,
		"precision":         `'%.999999999f'.format([1.0])`,
		"range":             `lists.range(999999).size()`,
		"distinct":          `lists.range(20000).distinct().size()`,
		"sets":              `sets.equivalent(lists.range(20000), lists.range(20000))`,
		"small exponent":    `quantity('1e-999999999').isInteger()`,
		"large exponent":    `quantity('1e999999999').isGreaterThan(quantity('1'))`,
		"constant pattern":  `'a'.matches('` + strings.Repeat(`\\pL{1000}`, 50) + `')`,
		"computed pattern":  `'a'.matches('aaaaaaaa'.replace('a', '\\pL{1000}'))`,
		"slow pattern":      `(object.long + object.long).findAll('(a|aa){200}b')`,
		"shared lists":      `[1].all(x0,` + shared + `)`,
		"shared, unwrapped": `[[1]]` + strings.Repeat(`.map(a,dyn([a,a,a,a]))`, 14) + `.flatten(99).size()`,
		"doubled lists":     `[[1]]` + strings.Repeat(`.map(a,a+a+a+a)`, 25) + `[0].size()`,
		"doubled strings":   `['a']` + strings.Repeat(`.map(a,a+a+a+a)`, 25) + `[0]`,
		"doubled types":     `[1]` + strings.Repeat(`.map(a,{a:a})`, 30) + `.size()`,
		"deep types":        strings.Repeat("[", 200) + "1" + strings.Repeat("]", 200) + ".size()",
		"loops":             `lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, true)))`,
		"loops of literals": `lists.range(9999).map(a, [a` + strings.Repeat(",a", 400) + `]).size()`,
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestNoExpressionBuildsMuchBeforeItIsStopped(t *testing.T) {
	_, _ = language.Check(nil, "true")
	for name, source := range bombs() {
		t.Run(name, func(t *testing.T) {
			var err error
			bytes := allocated(func() { _, _, err = language.Eval(nil, source, variables()) })
			if !budget.IsLimit(err) || bytes > 64<<20 {
				t.Errorf("got %v after allocating %d MiB", err, bytes>>20)
			}
		})
	}
}

func TestAnEvaluationEndsWithItsContext(t *testing.T) {
	const source = `object.n > 1 || true`
	_, _ = language.Check(nil, source)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	meter := budget.NewMeter(ctx, nil, "")
	if _, _, err := language.Eval(meter, source, variables()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTheCacheOfProgramsIsBounded(t *testing.T) {
	l := NewLanguage(Limits{})
	for i := range 40 {
		if _, err := l.Check(nil, fmt.Sprintf("'%4000d'", i)); err != nil {
			t.Fatal(err)
		}
	}
	if l.cached > cacheBytes || l.programs.Len() != l.cached/programSize(fmt.Sprintf("'%4000d'", 0)) {
		t.Errorf("%d programs count as %d bytes", l.programs.Len(), l.cached)
	}
}

// FuzzExpression holds that no expression panics, or allocates far more than its limit, to be compiled and run.
func FuzzExpression(f *testing.F) {
	for _, source := range bombs() {
		f.Add(source)
	}
	f.Add(`object.conditions.exists(c, c.type == 'Ready') && object.?labels.a.orValue('').matches('^[0-9]{1,3}$')`)
	_, _ = language.Check(nil, "true")
	f.Fuzz(func(t *testing.T, source string) {
		if len(source) > 4096 {
			return
		}
		var err error
		if bytes := allocated(func() { _, _, err = language.Eval(nil, source, variables()) }); bytes > 256<<20 {
			t.Errorf("got %v after allocating %d MiB", err, bytes>>20)
		}
	})
}
