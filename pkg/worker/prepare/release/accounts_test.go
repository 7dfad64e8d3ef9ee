package release

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

var (
	seed  = flag.Uint64("accounts.seed", 1, "the seed of the steps that change a chart's accounts")
	steps = flag.Int("accounts.steps", 40, "how many such steps each chart goes through")
)

// eachAccount repeats a template, in which $name is the name of an account.
func eachAccount(template string) string {
	return "{{ range $name := $.Values.global.accounts }}\n---\n" + template + "\n{{ end }}\n"
}

func secretOf(password string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: db-{{ $name }} }, data: {password: "` + password + `"}}`
}

const (
	drawn    = `{{ randAlphaNum 16 | b64enc }}`
	lookedUp = `(lookup "v1" "Secret" $.Release.Namespace (print "db-" $name))`
)

// accountCharts draw a password for each account, in the ways that charts do.
var accountCharts = map[string]charttest.Files{
	"a loop": {"templates/all.yaml": eachAccount(secretOf(drawn))},
	"keys of one Secret": {"templates/all.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {
		{{ range $.Values.global.accounts }}{{ . }}: p{{ randAlphaNum 16 }}, {{ end }} }}`},
	"lookup, or else a draw": {"templates/all.yaml": eachAccount(secretOf(
		`{{ with ` + lookedUp + ` }}{{ .data.password }}{{ else }}` + drawn + `{{ end }}`))},
	"a draw that lookup overrules": {"templates/all.yaml": eachAccount(secretOf(
		`{{ dig "data" "password" (randAlphaNum 16 | b64enc) ` + lookedUp + ` }}`))},
	"a named template": {
		"templates/_helpers.tpl": `{{ define "password" }}` + drawn + `{{ end }}`,
		"templates/all.yaml":     eachAccount(secretOf(`{{ include "password" $ }}`)),
	},
	"an included file": {
		"templates/account.yaml": `{{ with $name := .account }}` + secretOf(drawn) + `{{ end }}`,
		"templates/all.yaml": eachAccount(
			`{{ include (print $.Template.BasePath "/account.yaml") (dict "account" $name) }}`),
	},
	"a file that is included with other values": {
		"templates/account.yaml": `{{ with $name := .Values.account }}` + secretOf(drawn) + `{{ end }}`,
		"templates/all.yaml": eachAccount(`{{ include (print $.Template.BasePath "/account.yaml") ` +
			`(dict "Values" (dict "account" $name) "Template" $.Template) }}`),
	},
	"a password of several draws": {"templates/all.yaml": eachAccount(secretOf(
		`{{ print (randAlpha 8) (randAlpha 8) (randNumeric 1) | b64enc }}`))},
	"a subchart": {
		"charts/db/Chart.yaml":         "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/templates/all.yaml": eachAccount(secretOf(drawn)),
	},
	"a list of all, and a checksum": {
		"templates/all.yaml": `{{ $all := "" }}` + eachAccount(`{{ $password := randAlphaNum 16 }}`+
			`{{ $all = printf "%s %s=%s" $all $name $password }}`+secretOf(`{{ b64enc $password }}`)) + `---
{apiVersion: v1, kind: Secret, metadata: {name: all}, stringData: {list: "{{ $all }}"}}`,
		"templates/pods.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {template: {metadata:
  {annotations: {checksum: "{{ include (print $.Template.BasePath "/all.yaml") . | sha256sum }}"}}}}}`,
	},
	"the environment of a pod": {"templates/all.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers:
  [{name: db, env: [{{ range $.Values.global.accounts }}{name: {{ . }}, value: p{{ randAlphaNum 16 }} }, {{ end }}]}]}}`},
}

// accounts is the model of one chart's accounts.
type accounts struct {
	*world
	random *rand.Rand
	names  []string
	// passwords are those of the present accounts, and owners has the account of each that there has ever been.
	passwords, owners map[string]string
	removed           []string
	made              int
}

func TestNoPasswordMovesChangesOrRepeatsAsAccountsComeAndGo(t *testing.T) {
	for name, files := range accountCharts {
		t.Run(name, func(t *testing.T) {
			a := &accounts{
				world: newWorld(t, charttest.With(files)), random: rand.New(rand.NewPCG(*seed, uint64(len(name)))),
				passwords: map[string]string{}, owners: map[string]string{},
			}
			a.add()
			a.check()
			changes := []func(){a.add, a.add, a.remove, a.reorder, a.rename, a.replace, a.addBack, a.restart}
			for range *steps {
				changes[a.random.IntN(len(changes))]()
				a.check()
			}
		})
	}
}

func TestThePasswordsOfTheSecondReleaseCarryOver(t *testing.T) {
	for name, files := range accountCharts {
		for _, editedMeanwhile := range []bool{false, true} {
			// Only a key with one draw can tell whose a value is, once the input that it was drawn for is gone.
			if editedMeanwhile && (name == "the environment of a pod" || name == "a password of several draws") {
				continue
			}
			t.Run(fmt.Sprint(name, " ", editedMeanwhile), func(t *testing.T) {
				a := &accounts{
					world: newWorld(t, charttest.With(files)), random: rand.New(rand.NewPCG(*seed, 0)),
					names: []string{"ann", "bob"}, passwords: map[string]string{}, owners: map[string]string{},
				}
				a.deliver(a.values())
				a.check()
				a.asLegacy()
				if !editedMeanwhile {
					a.restart()
				}
				a.names = []string{"eve", "bob", "ann"}
				a.deliver(a.values())
				a.check()
				a.rename()
				a.check()
			})
		}
	}
}

func (a *accounts) values() string {
	return fmt.Sprintf(`{"global":{"accounts":%s}}`, must(json.Marshal(a.names))(a.t))
}

func (a *accounts) newName() string {
	a.made++
	return fmt.Sprint("user", a.made)
}

func (a *accounts) insert(name string) {
	a.names = slices.Insert(a.names, a.random.IntN(len(a.names)+1), name)
	a.deliver(a.values())
}

func (a *accounts) add() { a.insert(a.newName()) }

func (a *accounts) addBack() {
	if len(a.removed) > 0 {
		a.insert(a.removed[0])
		a.removed = a.removed[1:]
	}
}

func (a *accounts) takeOne() string {
	i := a.random.IntN(len(a.names))
	name := a.names[i]
	a.names = slices.Delete(a.names, i, i+1)
	return name
}

func (a *accounts) remove() {
	if len(a.names) > 1 {
		name := a.takeOne()
		delete(a.passwords, name)
		a.removed = append(a.removed, name)
		a.deliver(a.values())
	}
}

func (a *accounts) reorder() {
	a.random.Shuffle(len(a.names), func(i, j int) { a.names[i], a.names[j] = a.names[j], a.names[i] })
	a.deliver(a.values())
}

// swap has another account take the place of one, anywhere in the list, and expects to be asked which that is.
func (a *accounts) swap() (before, after string) {
	before, after = a.takeOne(), a.newName()
	a.names = slices.Insert(a.names, a.random.IntN(len(a.names)+1), after)
	a.expectRefusal(a.values(), "--draws keep")
	return before, after
}

func (a *accounts) rename() {
	before, after := a.swap()
	a.KeepDraws = true
	a.deliver(a.values())
	a.passwords[after] = a.passwords[before]
	a.owners[a.passwords[after]] = after
	delete(a.passwords, before)
}

func (a *accounts) replace() {
	before, _ := a.swap()
	a.NewDraws = true
	a.deliver(a.values())
	delete(a.passwords, before)
}

func (a *accounts) check() {
	a.t.Helper()
	for _, name := range a.names {
		password := a.secret("db-"+name, "password") + a.secret("db", name) +
			a.field("Pod", `spec.containers.0.env.#(name=="`+name+`").value`)
		had, owner := a.passwords[name], a.owners[password]
		switch {
		case len(password) < 16:
			a.t.Fatalf("%s has the password %q", name, password)
		case had != "" && password != had:
			a.t.Fatalf("with %v, the password of %s has changed", a.names, name)
		case owner != "" && owner != name:
			a.t.Fatalf("with %v, %s has the password of %s", a.names, name, owner)
		}
		a.passwords[name] = password
		a.owners[password] = name
	}
}
