package chaos

import (
	"fmt"
	"maps"
	"slices"
)

// labelApp is on the apps and their objects. It holds the run's namespace.
const labelApp = "chaos.flotilla.dev/app"

const job, secret, widget = "Job", "Secret", "Widget"

// The names of the apps.
const (
	// wavesApp has a Job that runs once, two later waves, and a Secret of the host.
	wavesApp = "waves"
	// chartApp has a hook and a password.
	chartApp = "chart"
	// widgetsApp is a ClusterBundle with a CRD and its instances.
	widgetsApp = "widgets"
	// dividedApp divides replicas, and singleApp has one copy. Both fail over.
	dividedApp, singleApp = "divided", "single"
	// homingApp has one copy, and overflowApp divides replicas. Both fail back to the member that is their home.
	homingApp, overflowApp = "homing", "overflow"
	// tunedApp has its settings and its replica rule edited.
	tunedApp = "tuned"
	// leavingApp is withdrawn from members, and deleted.
	leavingApp = "leaving"
	// leftApp and rightApp each follow the folder of their name in one Git repository.
	leftApp, rightApp = "left", "right"
	// stagingApp follows a file of values in that repository, a chart and an image.
	// The hub promotes from it to automaticApp, and a person to productionApp.
	stagingApp, automaticApp, productionApp = "staging", "automatic", "production"
)

// The objects of the apps.
var (
	migration  = key{job, "migration"}
	api        = key{deployment, "api"}
	after      = key{configMap, "after"}
	copied     = key{secret, "copied"}
	hook       = key{job, "hook"}
	charted    = key{deployment, "charted"}
	password   = key{secret, "password"}
	definition = key{"CustomResourceDefinition", "widgets"}
	divided    = key{deployment, dividedApp}
	single     = key{deployment, singleApp}
	homing     = key{deployment, homingApp}
	overflow   = key{deployment, overflowApp}
	tuned      = key{configMap, tunedApp}
	pinned     = key{deployment, "pinned"}
	leaving    = key{configMap, leavingApp}
	staging    = key{deployment, stagingApp}
	automatic  = key{deployment, automaticApp}
	production = key{deployment, productionApp}
)

// waitsFor has, for an object, the one that must have been ready with the same value.
var waitsFor = map[key]key{api: migration, after: api, charted: hook}

// overflowReplicas is so low that a rolling update takes no pod away before its successor runs.
const overflowReplicas = 2

// app is a Bundle that stands for a feature. Its shape is fixed, and each edit gives it a new value.
// Its objects have that value, unless it takes them from a repository.
type app struct {
	name, value string
	// workload is the object whose readiness stands for the app's, if there is one.
	workload key
	// objects are those that have the value.
	objects []key
	// members are those that are to have the objects, and holder, if set, the one that is to have all replicas.
	members []string
	holder  string
	// replicas is the total, if they are divided.
	replicas int64
	// earlier is a good value to go back to.
	earlier string
	// removes is the manager whose undeclared fields the app's settings have removed.
	removes string
	// adopts is true once the app has been created again over what it left behind.
	adopts, orphans bool
	// droppedIn and orphanedIn are the last rounds in which it did that.
	droppedIn, orphanedIn int
	// deleted is true from its deletion until the round ends.
	deleted bool
}

// newApps needs three members.
func newApps(all []string) []*app {
	return []*app{
		{name: wavesApp, members: all, workload: api, objects: []key{migration, api, after}},
		{name: chartApp, members: all, workload: charted, objects: []key{hook, charted, password}},
		{name: widgetsApp, members: all, objects: []key{{widget, "first"}}},
		{name: dividedApp, members: all, workload: divided, objects: []key{divided}, replicas: 4},
		{name: singleApp, members: all, workload: single, objects: []key{single}},
		{name: homingApp, members: all[:1], workload: homing, objects: []key{homing}},
		{
			name: overflowApp, members: all, workload: overflow, objects: []key{overflow},
			replicas: overflowReplicas, holder: all[0],
		},
		{name: tunedApp, members: all, workload: tuned, objects: []key{tuned, pinned}, replicas: 1, holder: all[0]},
		{name: leavingApp, members: all, workload: leaving, objects: []key{leaving}},
		{name: leftApp, members: all, workload: anchorOf(leftApp)},
		{name: rightApp, members: all, workload: anchorOf(rightApp)},
		{name: stagingApp, members: all[:2], workload: staging},
		{name: automaticApp, members: all[2:], workload: automatic},
		{name: productionApp, members: []string{all[0], all[2]}, workload: production},
	}
}

func (a *app) followsFolder() bool { return a.name == leftApp || a.name == rightApp }

func (a *app) isEnvironment() bool { return isEnvironment(a.workload) }

func isEnvironment(k key) bool { return k == staging || k == automatic || k == production }

// listing is the value of each of an app's objects.
type listing map[key]string

// appDifferences says how the apps' objects in the members depart from those of a fleet at rest, sorted.
// wanted has the listing of each app.
func appDifferences(apps []*app, wanted map[string]listing, now map[place]write) (found []string) {
	left := maps.Clone(now)
	for _, a := range apps {
		var have []write
		for _, member := range a.members {
			for k, value := range wanted[a.name] {
				p := place{member, k}
				w, exists := left[p]
				delete(left, p)
				if exists {
					have = append(have, w)
					found = append(found, a.differencesOf(w, value)...)
				} else if k != single && k.kind != job {
					// A Job that has run need not be there.
					found = append(found, fmt.Sprintf("%s: missing; %s wants %q", p, a.name, value))
				}
			}
		}
		found = append(found, a.differencesInSum(have)...)
	}
	for p, w := range left {
		if w.ofApp {
			found = append(found, p.String()+": left behind")
		}
	}
	slices.Sort(found)
	return found
}

// differencesOf compares one object of the app with the value that it is to have.
func (a *app) differencesOf(w write, value string) (found []string) {
	report := func(format string, arguments ...any) {
		found = append(found, w.String()+": "+fmt.Sprintf(format, arguments...))
	}
	// After a revert, the Job that is there may be that of a later value.
	if w.value != value && w.key != migration {
		report("has %q, want %q", w.value, value)
	}
	if w.app != a.name && w.kind != job {
		report("belongs to %q, want %q", w.app, a.name)
	}
	if w.undeclared != "" {
		report("still has the undeclared field %s", w.undeclared)
	}
	if a.holder != "" && w.member != a.holder && w.replicas > 0 {
		report("has %d replicas, which %s is to have", w.replicas, a.holder)
	}
	return found
}

// differencesInSum checks what the members have of the app between them.
func (a *app) differencesInSum(have []write) []string {
	var replicas int64
	for _, w := range have {
		replicas += w.replicas
	}
	switch {
	case a.name == singleApp && len(have) != 1:
		return []string{fmt.Sprintf("%s: has %d copies", a.name, len(have))}
	case a.replicas != 0 && replicas != a.replicas:
		return []string{fmt.Sprintf("%s: has %d replicas, want %d", a.name, replicas, a.replicas)}
	}
	return nil
}
