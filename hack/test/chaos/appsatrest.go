package chaos

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// mendApps gives each app that is new, or cannot run, a value that can.
func (r *run) mendApps(ctx context.Context) error {
	for _, a := range r.apps {
		if a.value != "" && !isBad(a.value) {
			continue
		}
		if err := r.release(ctx, a, newValue("v", r.next())); err != nil {
			return err
		}
	}
	return nil
}

// reviveApps creates each deleted app again. It fails until the old one is gone.
func (r *run) reviveApps(ctx context.Context) error {
	for _, a := range r.apps {
		if !a.deleted {
			continue
		}
		if err := r.deleteApp(ctx, a); err != nil {
			return err
		}
		a.deleted = false
		if err := r.release(ctx, a, newValue("v", r.next())); err != nil {
			return err
		}
	}
	return nil
}

// wantedOf returns what the members of an app are to have at rest.
func (r *run) wantedOf(a *app) listing {
	switch a.name {
	case leftApp, rightApp:
		return r.head.listing(a.name)
	case stagingApp, automaticApp:
		return listing{a.workload: releaseOf(r.head.release, r.chart, r.images[len(r.images)-1])}
	case productionApp:
		return listing{production: r.inProduction}
	}
	wanted := listing{}
	for _, k := range a.objects {
		wanted[k] = a.value
	}
	switch a.name {
	case wavesApp:
		wanted[copied] = r.hostSecret
	case widgetsApp:
		wanted[definition] = a.value
	}
	return wanted
}

// appsAtRest says what keeps the apps from being so.
func (r *run) appsAtRest(ctx context.Context, state hubState) (found []string) {
	wanted := map[string]listing{}
	for _, a := range r.apps {
		wanted[a.name] = r.wantedOf(a)
		stored := state.apps[a.name]
		if stored == nil {
			found = append(found, fmt.Sprintf("the app %s is missing from the hub", a.name))
			continue
		}
		s := summarize(stored)
		lacksSources := meta.IsStatusConditionFalse(stored.Status.Conditions, v1alpha1.ConditionSourcesReady)
		if !s.current || !s.ready || lacksSources {
			found = append(found, fmt.Sprintf("the app %s: its status says %+v, lacksSources=%t", a.name, s, lacksSources))
		}
	}
	if err := r.journal.CatchUp(ctx); err != nil {
		return append(found, err.Error())
	}
	var now map[place]write
	r.audit.with(func() { now = maps.Clone(r.audit.now) })
	return append(found, appDifferences(r.apps, wanted, now)...)
}
