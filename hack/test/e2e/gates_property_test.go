package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var gatesSeed = flag.Uint64("gates.seed", 1, "the seed of the changes that are made at a closed gate")

// gateSteps is how many changes are made. Each uses up one probe.
const gateSteps = 32

// authorChange is one kind of change that an author can make. Its script is run for the nth time with $N set to n.
// Most of them undo themselves every other time, when $ODD is empty.
type authorChange struct {
	name, script string
	// silent is set if the change need not write to a member, even through an open gate.
	silent bool
}

// toggles returns a script that patches a Bundle's spec with one text, and every other time with another.
func toggles(bundle, odd, even string) string {
	const patch = `kubectl patch fb %s -n $NS --type merge -p 'spec: {%s}'`
	return `if [ "$ODD" ]; then ` + fmt.Sprintf(patch, bundle, odd) + "; else " + fmt.Sprintf(patch, bundle, even) + "; fi"
}

const ignoreEdited = "ignore: [{target: {kind: ConfigMap}, paths: [/data/edited]}]"

// The last of these deletes what the others act on.
var authorChanges = []authorChange{
	{name: "an edit", script: `kubectl patch fb app -n $NS --type json -p "[{op: replace, path: /spec/resources/0/data/value, value: edit-$N}]"`},
	{name: "a rollback", script: "flotilla rollback app -n $NS --to-revision 1"},
	{name: "adoption", script: toggles("clash", "adoption: Always", "adoption: Never")},
	{name: "undeclared fields", script: toggles("app", "drift: {undeclared: {mode: Remove, managers: [a-person]}}", "drift: {undeclared: null}")},
	{name: "ignored fields", script: toggles("app", "drift: {ignore: null}", "drift: {"+ignoreEdited+"}")},
	{name: "a replica rule", script: toggles("app", "replicas: [{weights: [{clusters: [eu-1], max: 0}, {clusters: [eu-2], weight: 1}]}]", "replicas: [{strategy: Weighted}]")},
	{name: "a host Secret", script: `kubectl patch secret keys -n $NS -p "stringData: {a: key-$N}"`},
	{name: "valuesFrom", script: `kubectl patch secret values -n $NS -p '{"stringData":{"text":"x}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: smuggled-'$N'"}}'`},
	{name: "a selector finds", script: "kubectl create configmap found-$N -n $NS; kubectl label configmap found-$N -n $NS share=it"},
	{name: "a selector loses", script: `kubectl label configmap first -n $NS --overwrite share=it$ODD`},
	{name: "suspend", silent: true, script: "flotilla suspend app -n $NS; flotilla resume app -n $NS"},
	{name: "the deletion policy", silent: true, script: toggles("clash", "deletionPolicy: Orphan", "deletionPolicy: Delete")},
	{name: "the limit on prunes", silent: true, script: toggles("app", "maxPrunes: 1000", "maxPrunes: 100")},
	{name: "a withdrawal", script: toggles("app", "placement: {clusters: [eu-2]}", "placement: {clusters: [eu-1, eu-2]}")},
}

// authorChangesFrom returns every kind of change once, and then random ones.
func authorChangesFrom(random *rand.Rand) []authorChange {
	changes := slices.Clone(authorChanges)
	random.Shuffle(len(changes)-1, func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	for len(changes) < gateSteps-1 {
		changes = append(changes, authorChanges[random.IntN(len(authorChanges))])
	}
	return append(changes, authorChange{name: "a deletion", silent: true, script: "kubectl delete fb --all -n $NS --wait=false"})
}

// testNothingPassesAClosedGate makes each change in two namespaces, of which the gate excepts one.
// That one shows that the journal would have the change if it were let through.
func (h *hub) testNothingPassesAClosedGate(t *testing.T) {
	closed, excepted := h.namespace(t), h.namespace(t)
	h.deliverOneOfEach(t, closed)
	h.deliverOneOfEach(t, excepted)
	h.gateMember(t, "eu-1", strings.Replace(freezeUntil(time.Now().Add(time.Hour)), "{", "{approval: true, except: {namespaces: ["+excepted+"]}, ", 1))
	h.awaitTerms(t, closed, "app")
	h.awaitTerms(t, closed, "clash")
	pastGate, letThrough := h.followWrites(t, closed), h.followWrites(t, excepted)

	random := rand.New(rand.NewPCG(*gatesSeed, 0))
	sh, times := newShell(t, h.Kubeconfig), map[string]int{}
	for step, change := range authorChangesFrom(random) {
		times[change.name]++
		n := times[change.name]
		variables := fmt.Sprintf("N=%d; ODD=%s; ", n, strings.Repeat("1", n%2))
		restart := random.IntN(8) == 0
		sh.run(t, "NS="+closed+"; "+variables+change.script)
		if restart {
			h.Server.Kill()
			must(t, h.Server.Start(t.Context()))
		}
		if n == 1 && !change.silent {
			before := len(letThrough())
			sh.run(t, "NS="+excepted+"; "+variables+change.script)
			eventually(t, func() error {
				if len(letThrough()) == before {
					return fmt.Errorf("%s writes nothing, even with no gate", change.name)
				}
				return nil
			})
		}
		h.awaitRepair(t, closed, step)
		if writes := pastGate(); len(writes) > 0 {
			t.Fatalf("with seed %d, after step %d (%s, restart: %v), these passed the gate: %v", *gatesSeed, step, change.name, restart, writes)
		}
	}
}

// deliverOneOfEach gives eu-1 something for each of authorChanges to act on.
func (h *hub) deliverOneOfEach(t *testing.T, namespace string) {
	byHand(t, h.Host, namespace, aSecret, selected("first"), "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {text: plain}}")
	byHand(t, h.Member("eu-1"), namespace, aConfigMap("owners", "the owner's"))
	h.applyBundle(t, namespace, "clash", specOf(onOne, aConfigMap("owners", "the author's")))

	chart := chartOf(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: charted}\ndata: {text: {{ .Values.text }} }")
	head := "placement: {clusters: [eu-1, eu-2]}\nreplicas: [{strategy: Weighted}]\ndrift: {" + ignoreEdited + "}\nrevisionHistoryLimit: 32\n" +
		"fromHost: [{apiVersion: v1, kind: Secret, name: keys}, " + sharedSettings + "]\n" +
		chartSpec(t, chart, "valuesFrom: [{path: text, secret: values, key: text}]")
	for _, value := range []string{"earlier", "present"} {
		resources := []string{
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: " + value + ", edited: never}}",
			aDeployment("web", "web:1", "replicas: 2,"),
		}
		for step := range gateSteps {
			resources = append(resources, aConfigMap(fmt.Sprint("probe-", step), "1"))
		}
		h.applyBundle(t, namespace, "app", specOf(head, resources...))
		h.waitReady(t, namespace, "app")
	}
	inOne(t, configMaps, namespace, "settings").edit("data: {edited: by the owner, hardening: added}")
	h.waitState(t, namespace, "clash", "eu-1", v1alpha1.StateConflict)
}

// awaitTerms waits until the hub has noted what a Bundle has in a member that has just been given a gate.
func (h *hub) awaitTerms(t *testing.T, namespace, name string) {
	t.Helper()
	h.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		if len(status.Terms) == 0 || status.Terms[0].Settings == nil {
			return fmt.Errorf("the terms are %v", status.Terms)
		}
		return nil
	})
}

// awaitRepair returns once eu-1 has been synced as the Bundles are now. It shows that repairs pass the gate, too.
func (h *hub) awaitRepair(t *testing.T, namespace string, step int) {
	t.Helper()
	for _, name := range []string{"app", "clash"} {
		eventually(t, func() error {
			b, err := h.api.Bundles(namespace).Get(t.Context(), name, metav1.GetOptions{})
			if err == nil && b.Status.ObservedGeneration < b.Generation {
				err = fmt.Errorf("%s has not been decided on", name)
			}
			// One with the policy Orphan goes at once.
			return utilerrors.FilterOut(err, apierrors.IsNotFound)
		})
	}
	probe := inOne(t, configMaps, namespace, fmt.Sprint("probe-", step))
	probe.edit("data: {value: tampered}")
	probe.await("data.value", "1")
}

// followWrites returns what lists the writes that eu-1 has stored for a namespace since now, but those to probes.
func (h *hub) followWrites(t *testing.T, namespace string) func() []string {
	var mu sync.Mutex
	var writes []string
	journal, err := shared.OpenJournal(t.Context(), namespace, func(w fleet.Write) {
		kind, name := w.Object.GetKind(), w.Object.GetName()
		isDelivered := kind == "ConfigMap" || kind == "Secret" || kind == "Deployment"
		if w.Cluster != "eu-1" || !isDelivered || strings.HasPrefix(name, "probe-") {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		writes = append(writes, kind+"/"+name)
	})
	must(t, err)
	t.Cleanup(journal.Close)
	return func() []string {
		must(t, journal.CatchUp(t.Context()))
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(writes)
	}
}
