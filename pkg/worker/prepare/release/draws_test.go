package release

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

var twoKeys = charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: {{ .Values.name | default "db" }} }, data: {
  {{ range .Values.keys | default (list "admin" "user") }}
  {{ . }}: {{ get $.Values . | default (randAlphaNum ($.Values.length | default 16 | int)) | b64enc }},
  {{ end }} }}`)

func (w *world) expectSecret(name, key, want string) {
	w.t.Helper()
	if got := w.secret(name, key); got != want || got == "" {
		w.t.Fatalf("the key %s of %s is %q, want %q", key, name, got, want)
	}
}

func TestARenamedSecretKeepsItsPasswordsOnRequestAndThroughARollback(t *testing.T) {
	w := newWorld(t, twoKeys)
	w.deliver(`{}`)
	admin, user := w.secret("db", "admin"), w.secret("db", "user")
	const renamed = `{"name":"store","keys":["user","admin"]}`
	w.expectRefusal(renamed, "Secret store", "Secret db", "flotilla approve app")
	w.KeepDraws = true
	w.deliver(renamed)
	w.expectSecret("store", "admin", admin)
	w.expectSecret("store", "user", user)
	w.deliver(`{}`)
	w.expectSecret("db", "admin", admin)

	w.KeepDraws = true
	w.expectRefusal(`{"keys":["first","second"]}`, "one change at a time")
	// A value that is supplied needs no answer.
	w.deliver(`{"keys":["root","user"],"root":"supplied"}`)
	w.expectSecret("db", "user", user)
}

func TestAPlaceKeepsTheValueThatItHas(t *testing.T) {
	w := newWorld(t, twoKeys)
	w.deliver(`{}`)
	user := w.secret("db", "user")
	w.deliver(`{"admin":"supplied","length":20}`)
	w.expectSecret("db", "user", user)
	w.deliver(`{}`)
	w.expectSecret("db", "admin", "supplied")
	w.expectSecret("db", "user", user)
	w.deliver(`{"user":"not harmless!"}`)
	w.expectRefusal(`{}`, "key user")
}

func TestOnlyAHarmlessValueOfASecretThatMayBeAdoptedIsTakenOver(t *testing.T) {
	w := newWorld(t, twoKeys)
	w.putSecret("db", "", map[string][]byte{"admin": []byte("precious")})
	w.expectRefusal(`{}`, "key admin")
	w.Adopts = true
	w.putSecret("db", "", map[string][]byte{"admin": []byte("a, kind: Other")})
	w.expectRefusal(`{}`, "key admin", "valuesFrom")
	w.putSecret("db", "", map[string][]byte{"admin": []byte("precious")})
	w.deliver(`{}`)
	w.expectSecret("db", "admin", "precious")
}

func TestAfterALostRecordAChartIsUpgradedAndKeepsItsPasswords(t *testing.T) {
	w := newWorld(t, twoKeys)
	w.deliver(`{}`)
	admin := w.secret("db", "admin")
	w.state = record.Chart{}
	w.Recovered = true
	w.deliver(`{}`)
	w.expectSecret("db", "admin", admin)
	if w.state.Event != record.Upgrade {
		t.Errorf("the event is %s", w.state.Event)
	}
}

func TestDrawsThatShareAKeyNeverMoveInSilence(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {
  all: "{{ range .Values.users }}{{ . }}={{ randAlphaNum 16 }} {{ end }}"}}`))
	w.deliver(`{"users":["ann"]}`)
	ann := w.secret("db", "all")
	w.expectRefusal(`{"users":["ann","bob"]}`, "key all")
	w.KeepDraws = true
	w.deliver(`{"users":["ann","bob"]}`)
	both := w.secret("db", "all")
	if !strings.HasPrefix(both, ann) {
		t.Fatalf("%q has become %q", ann, both)
	}
	w.deliver(`{"users":["ann","bob"],"unrelated":1}`)
	w.expectRefusal(`{"users":["bob"]}`, "key all")
	w.NewDraws = true
	w.deliver(`{"users":["bob"]}`)
	if password := strings.TrimPrefix(w.secret("db", "all"), "bob="); strings.Contains(both, password) {
		t.Errorf("bob has %q, one of %q", password, both)
	}
	w.KeepDraws = true
	w.deliver(`{"users":["bob","eve"]}`)
	if _, password, _ := strings.Cut(w.secret("db", "all"), "eve="); strings.Contains(both, password) {
		t.Errorf("eve has %q, one of %q", password, both)
	}
}

func TestAReseedReplacesEvenAPasswordThatIsLookedUpAndNothingBringsItBack(t *testing.T) {
	for _, name := range []string{"a loop", "lookup, or else a draw"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.With(accountCharts[name]))
			const values = `{"global":{"accounts":["ann"]}}`
			w.deliver(values)
			leaked := w.secret("db-ann", "password")
			w.spec.Reseed = "after the leak"
			w.deliver(values)
			replaced := w.secret("db-ann", "password")
			if replaced == leaked {
				t.Fatal("the password has stayed")
			}
			w.restart()
			w.spec.Reseed = ""
			w.RolledBack = true
			w.deliver(values)
			w.expectSecret("db-ann", "password", replaced)
		})
	}
}

func TestWhatIsThereToMakeAnUpgradeDifferIsDrawnAnewAtEach(t *testing.T) {
	w := newWorld(t, charttest.Of(`{{ $password := randAlphaNum 16 }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {
  created: "{{ now | unixEpoch }}.{{ now | date "000000000" }}", mixed: "{{ $password }}:{{ randAlpha 9 }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {id: "{{ uuidv4 }}", at: {{ now | toString | quote }} }}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate-{{ randAlphaNum 9 | lower }} }}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {template: {metadata: {annotations: {
  rollme: "{{ randAlphaNum 9 }}", password: "{{ $password }}", checksum: "{{ uuidv4 | sha256sum }}"}}}}}`))
	const annotations = "spec.template.metadata.annotations."
	read := func() (anew, kept []string) {
		anew = []string{
			w.field("ConfigMap", "data.at"), w.field("Job", "metadata.name"), w.field("Deployment", annotations+"rollme"),
		}
		kept = []string{
			w.secret("db", "created"), w.secret("db", "mixed"), w.field("ConfigMap", "data.id"),
			w.field("Deployment", annotations+"password"), w.field("Deployment", annotations+"checksum"),
		}
		return anew, kept
	}
	w.deliver(`{}`)
	anewBefore, keptBefore := read()
	w.asLegacy()
	w.restart()
	w.deliver(`{"upgrade":1}`)
	w.restart()
	anew, kept := read()
	for i := range anew {
		if anew[i] == anewBefore[i] {
			t.Errorf("%q has stayed", anew[i])
		}
	}
	for i := range kept {
		if kept[i] != keptBefore[i] || kept[i] == "" {
			t.Errorf("%q has become %q", keptBefore[i], kept[i])
		}
	}
}

func TestAValueThatTheTemplateWouldAlterIsNotTakenOver(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {
  password: "{{ .Values.password | default (randAlphaNum 16 | lower) }}"}}`))
	w.deliver(`{"password":"MySecret1"}`)
	w.expectRefusal(`{}`, "key password")
}

func TestAnAdoptedPasswordThatIsLookedUpIsNotLostInARename(t *testing.T) {
	w := newWorld(t, charttest.With(accountCharts["lookup, or else a draw"]))
	w.Adopts = true
	w.putSecret("db-ann", "", map[string][]byte{"password": []byte("fromHelm")})
	w.deliver(`{"global":{"accounts":["ann"]}}`)
	const renamed = `{"global":{"accounts":["anne"]}}`
	w.expectRefusal(renamed, "db-ann", "db-anne")
	w.KeepDraws = true
	w.deliver(renamed)
	w.expectSecret("db-anne", "password", "fromHelm")
}

func TestAReseedHoldsThroughEditsUntilItHasReachedTheMember(t *testing.T) {
	for name, otherwise := range map[string]string{
		"a draw":    drawn,
		"a refusal": `{{ if $.Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}` + drawn,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.Of(eachAccount(secretOf(
				`{{ with `+lookedUp+` }}{{ .data.password }}{{ else }}`+otherwise+`{{ end }}`))))
			w.deliver(`{"global":{"accounts":["ann"]}}`)
			leaked := w.secret("db-ann", "password")
			w.spec.Reseed = "after the leak"
			w.held = true
			w.deliver(w.values)
			w.restart()
			w.held = false
			w.deliver(`{"global":{"accounts":["ann"]},"edit":1}`)
			replaced := w.secret("db-ann", "password")
			if replaced == leaked {
				t.Fatal("the password has stayed")
			}
			w.deliver(`{"global":{"accounts":["ann"]},"edit":2}`)
			w.expectSecret("db-ann", "password", replaced)
		})
	}
}

func TestAQuestionCountsAllPlacesAndTakesLittleWork(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: {{ .Values.name }} }, stringData: {
  {{ range until 300 }}key{{ . }}: p{{ randAlpha 9 }}, {{ end }} }}`))
	w.deliver(`{"name":"db"}`)
	w.expectRefusal(`{"name":"store"}`, "297 more")
	w.KeepDraws = true
	w.expectRefusal(`{"name":"store"}`, "one change at a time")
}

func TestAJobWithANewNameIsNoRename(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: batch/v1, kind: Job, metadata: {name: job-{{ .Release.Revision }} },
  spec: {id: "{{ uuidv4 }}"}}`))
	w.deliver(`{}`)
	w.deliver(`{"upgrade":1}`)
	if name := w.field("Job", "metadata.name"); name != "job-2" {
		t.Errorf("the Job is called %s", name)
	}
}

func TestASecretInAListKeepsItsPasswordLikeAnyOther(t *testing.T) {
	const rest = `metadata: {name: db}, stringData: {admin: {{ randAlphaNum 16 }} }}`
	const secret = `{apiVersion: v1, kind: Secret, ` + rest
	for name, text := range map[string]string{
		"plain":  `{apiVersion: v1, kind: List, items: [` + secret + `]}`,
		"typed":  `{apiVersion: v1, kind: SecretList, items: [{` + rest + `]}`,
		"nested": `{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: [` + secret + `]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.Of(text))
			w.Adopts = true
			w.putSecret("db", "", map[string][]byte{"admin": []byte("not harmless!")})
			w.expectRefusal(`{}`, "key admin")
			w.putSecret("db", "", map[string][]byte{"admin": []byte("precious")})
			w.deliver(`{}`)
			w.expectSecret("db", "admin", "precious")
		})
	}
}

func TestAKeyThatNoObjectHoldsIsNoReasonToAsk(t *testing.T) {
	for name, draw := range map[string]string{
		"the key of an authority": `genCAWithKey "ca" 365 (genPrivateKey "ecdsa")`,
		"an authority that signs": `genSignedCertWithKey "db" nil nil 365 ` +
			`(genCAWithKey "ca" 365 (genPrivateKey "ecdsa")) (genPrivateKey "ecdsa")`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: db},
  data: {crt: {{ (`+draw+`).Cert | b64enc }} }}`))
			w.held = true
			w.deliver(`{}`)
			certificate := w.secret("db", "crt")
			w.deliver(`{"unrelated":1}`)
			w.expectSecret("db", "crt", certificate)
		})
	}
}
