package verdict

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	tenant  = manifest.Owner{Namespace: "shop", Name: "a"}
	sibling = manifest.Owner{Namespace: "shop", Name: "b"}
	admin   = manifest.Owner{Name: "c"}
	ourHash = manifest.HashPrefix("hub") + "1"
)

// edit changes a case, which begins with a listed ConfigMap of the tenant that has its manifest.
type edit func(*Case)

func absent(c *Case)      { c.Live = nil }
func dropped(c *Case)     { c.Manifest = nil }
func unmarked(c *Case)    { c.Live = &Live{ID: c.Live.ID, UID: "uid"} }
func changed(c *Case)     { c.Manifest.Hash = "new" }
func known(c *Case)       { c.Known = Known{UID: "uid", Hash: ourHash} }
func always(c *Case)      { c.Policy.Adoption = v1alpha1.AdoptionAlways }
func ifIdentical(c *Case) { c.Policy.Adoption = v1alpha1.AdoptionIfIdentical }
func asAdmin(c *Case)     { c.Policy.Owner = admin }
func reports(c *Case)     { c.Policy.Drift = v1alpha1.DriftReport }
func halted(c *Case)      { c.Policy.Halted = true }
func orphan(c *Case)      { c.Policy.Orphan = true }
func impatient(c *Case)   { c.Policy.SkipHandOver = true }
func hubRights(c *Case)   { c.Policy.BorrowsHubRights = true }
func onHold(c *Case)      { c.Live.Held = true }
func deleting(c *Case)    { c.Live.Terminating = true }
func adopted(c *Case)     { c.Live.Adopted = true }
func noLabel(c *Case)     { c.Live.Hub = "" }
func copied(c *Case)      { c.Live.Applied = false }
func controlled(c *Case)  { c.Live.Controller = "Certificate tls" }
func createdByUs(c *Case) { c.Live.CreatedBy = "hub" }
func once(c *Case)        { c.Manifest.Once = true }
func expires(c *Case)     { c.Manifest.Expires = true }
func recreates(c *Case)   { c.Manifest.Recreate = true }
func hasRun(c *Case)      { c.Facts.HasRun = true }
func immutable(c *Case)   { c.Facts.Immutable = true }
func twin(c *Case)        { c.Facts.Twin = true }
func hookFailed(c *Case)  { c.Facts.HookFailed = true }
func alsoListed(c *Case)  { c.Facts.AlsoListed = true }
func leftByHelm(c *Case)  { c.Facts.LeftByHelm = new(true) }
func notHelms(c *Case)    { c.Facts.LeftByHelm = new(false) }
func identical(c *Case)   { c.Facts.Changes = &[]v1alpha1.FieldChange{} }
func differs(c *Case)     { c.Facts.Changes = &[]v1alpha1.FieldChange{{Path: "/data"}} }

// Members keep this mark, so every later release must know it.
func released(c *Case) { c.Live.ReleasedBy = "hub,Bundle/shop/a,uid" }

func createdAndReleased(c *Case) { c.Live.ReleasedBy = "hub,Bundle/shop/a,uid,created" }

func running(c *Case)       { c.Live.Running = true }
func liveHook(c *Case)      { c.Live.Hook = true }
func prunesAdopted(c *Case) { c.Policy.PruneAdopted = true }
func releaseStays(c *Case)  { c.Facts.ReleaseStays = true }
func ofRelease(c *Case)     { c.Facts.OfAdoptedRelease = true }
func rollsBack(c *Case)     { c.Facts.RollsBack = true }

func skippedDeleteHook(c *Case) {
	c.Live.DeleteHook = true
	c.Policy.SkipDeleteHooks = true
}

// sharedCRD makes the object a CRD of the chart web@2.0.0, with a new manifest.
func sharedCRD(c *Case) {
	c.Manifest.ID = manifest.ID{Group: manifest.CRD.Group, Kind: manifest.CRD.Kind, Name: "widgets.example.com"}
	c.Manifest.Origin = &manifest.Origin{Shared: true, Version: "web@2.0.0"}
	c.Manifest.Hash = "new"
	c.Live.ID = c.Manifest.ID
}

func from(chart string) edit { return func(c *Case) { c.Live.ChartVersion = chart } }

func otherHub(c *Case) {
	c.Live.Hub = "other"
	c.Live.Hash = manifest.HashPrefix("other") + "1"
}

func undoneWhileHeld(c *Case) {
	c.Known.Held = true
	c.Live.Reverted = true
	c.Live.Hash = ""
}

func hook(c *Case) { c.Manifest.Origin = &manifest.Origin{Hook: &manifest.Hook{DeleteBefore: true}} }

func of(owner manifest.Owner) edit { return func(c *Case) { c.Live.Owner = owner } }
func kind(name string) edit        { return func(c *Case) { c.Live.ID.Kind = name } }
func prune(value string) edit      { return func(c *Case) { c.Live.Prune = value } }
func drift(found Drift) edit       { return func(c *Case) { c.Facts.Drift = found } }

func answer(outcome handover.Outcome) edit {
	return func(c *Case) { c.Facts.HandOver = &handover.Verdict{Outcome: outcome, For: sibling} }
}

func TestDecide(t *testing.T) {
	free := answer(handover.Free)
	reserved := answer(handover.Reserved)
	siblings := func(c *Case) { changed(c); of(sibling)(c) }
	for _, test := range []struct {
		name  string
		edits []edit
		want  Action
		says  string
	}{
		{"new", []edit{absent}, Create, ""},
		{"deleted by hand", []edit{absent, known}, Restore, ""},
		{"not examined", nil, AskDrift, ""},
		{"in order", []edit{drift(NoDrift)}, Leave, ""},
		{"edited", []edit{changed}, Update, ""},
		{"drifted", []edit{drift(ContentDrifted)}, Repair, ""},
		{"drift is only reported", []edit{drift(ContentDrifted), reports}, ReportDrift, ""},
		{"drifted while halted", []edit{drift(ContentDrifted), halted}, ReportDrift, ""},
		{"label removed", []edit{noLabel, drift(MarksDrifted), reports}, Repair, ""},
		{"label removed, and drifted", []edit{noLabel, drift(ContentDrifted), reports}, RestoreMarks, ""},
		{"owner altered", []edit{of(sibling), drift(MarksDrifted)}, Repair, ""},
		{"marks erased from a known object", []edit{unmarked, known, drift(MarksDrifted)}, Repair, ""},
		{"held", []edit{changed, onHold}, Hold, "flotilla.dev/hold"},
		{"hold lost by an undo", []edit{known, undoneWhileHeld}, RestoreHold, ""},
		{"being deleted", []edit{changed, deleting}, Wait, "created again"},
		{"immutable", []edit{changed, immutable}, Fail, ""},
		{"immutable, with recreate", []edit{changed, immutable, recreates}, Recreate, ""},
		{"immutable, but to be kept", []edit{changed, immutable, recreates, prune("false")}, Fail, ""},

		{"somebody's", []edit{unmarked}, Conflict, "spec.adoption"},
		{"copied marks", []edit{copied}, Conflict, "spec.adoption"},
		{"adoptable", []edit{unmarked, always}, Adopt, ""},
		{"adoptable, but held", []edit{unmarked, always, onHold}, Hold, ""},
		{"not compared", []edit{unmarked, ifIdentical}, AskChanges, ""},
		{"identical", []edit{unmarked, ifIdentical, identical}, Adopt, ""},
		{"not identical", []edit{unmarked, ifIdentical, differs}, Conflict, "differs in /data"},
		{"released by this Bundle", []edit{unmarked, released}, Adopt, ""},
		{"created and released by it", []edit{unmarked, createdAndReleased}, TakeOver, ""},
		{"created and released by another", []edit{unmarked, createdAndReleased, asAdmin}, Conflict, "spec.adoption"},
		{"released by another", []edit{unmarked, released, asAdmin}, Conflict, "spec.adoption"},
		{"a controller's", []edit{unmarked, always, controlled}, Conflict, "Certificate tls"},
		{"a namespace that the hub made", []edit{unmarked, kind("Namespace"), createdByUs}, TakeOver, ""},
		{"another hub's, though once ours", []edit{otherHub, always, known}, Conflict, "another hub, other"},
		{"another hub's with no label", []edit{otherHub, noLabel, always}, Conflict, "another hub"},
		{"another Bundle's", []edit{siblings}, AskHandOver, ""},
		{"dropped by its Bundle", []edit{siblings, free}, TakeOver, ""},
		{"still listed by its Bundle", []edit{siblings, reserved, always, known}, Conflict, "Bundle/shop/b"},
		{"of a lost Bundle", []edit{siblings, asAdmin, always, answer(handover.UnknownOwner)}, Conflict, "not have"},
		{"not decided yet", []edit{siblings, asAdmin, always, answer(handover.Wait)}, Wait, "not known whether"},
		{"a ClusterBundle's", []edit{changed, of(admin), reserved, always}, Conflict, "ClusterBundle/c"},
		{"a tenant's, to a ClusterBundle", []edit{changed, asAdmin, reserved}, Conflict, "Bundle/shop/a"},
		{"a tenant's, overruled", []edit{changed, asAdmin, reserved, always}, TakeOver, ""},

		{"a Job that has run once", []edit{once, absent, hasRun}, Skip, ""},
		{"such a Job, edited", []edit{once, changed}, ReplaceJob, ""},
		{"such a Job, found in the way", []edit{once, unmarked, always, immutable}, ReplaceJob, ""},
		{"a Job that has expired", []edit{expires, absent, hasRun}, Expire, ""},
		{"a Job that is expiring", []edit{expires, deleting}, Expire, ""},
		{"a later Job in the way of one that has run", []edit{expires, changed, hasRun, immutable}, ReplaceJob, ""},
		{"a hook that still runs", []edit{hook, changed, running}, Wait, "kubectl delete"},
		{"Helm's hook that still runs", []edit{hook, unmarked, always, leftByHelm, running}, Wait, "still runs"},
		{"such a hook, dropped", []edit{dropped, free, liveHook, running}, Wait, "still runs"},
		{"such a hook, orphaned", []edit{dropped, free, liveHook, running, orphan}, Release, ""},
		{"a delete hook that is skipped", []edit{dropped, free, liveHook, running, skippedDeleteHook}, Prune, ""},
		{"a new hook", []edit{hook, absent, known}, Create, ""},
		{"a hook under way", []edit{hook}, AwaitHook, ""},
		{"a hook of an earlier event", []edit{hook, changed}, ReplaceHook, ""},
		{"such a hook, to be kept", []edit{hook, changed, prune("false")}, Update, ""},
		{"a failed hook", []edit{hook, hookFailed}, DiscardHook, ""},
		{"a hook that is also listed", []edit{hook, changed, alsoListed}, Skip, ""},
		{"a hook's name is taken", []edit{hook, unmarked, always}, AskLeftByHelm, ""},
		{"taken by Helm's hook", []edit{hook, unmarked, always, leftByHelm}, ReplaceHook, ""},
		{"taken by something else", []edit{hook, unmarked, always, notHelms}, Adopt, ""},

		{"our CRD, of an older chart", []edit{sharedCRD, from("web@1.10.0")}, Update, ""},
		{"our CRD, of a later chart", []edit{sharedCRD, from("web@10.0.0")}, Share, "later web@10.0.0"},
		{"our CRD, with no version", []edit{sharedCRD}, Update, ""},
		{"the same in a rollback", []edit{sharedCRD, rollsBack, differs}, NoteVersion, "may be the later"},
		{"the same while halted", []edit{sharedCRD, rollsBack, differs, halted}, Share, "may be the later"},
		{"the same at the next edit", []edit{sharedCRD, from(UnknownChart), differs}, Share, "may be the later"},
		{"our CRD, of another chart", []edit{sharedCRD, from("db@1.0.0")}, AskChanges, ""},
		{"the same, identical", []edit{sharedCRD, from("db@1.0.0"), identical}, Update, ""},
		{"another Bundle's CRD", []edit{sharedCRD, of(admin), reserved, from("web@1.0.0")}, Share, "ClusterBundle/c"},
		{"another hub's CRD", []edit{sharedCRD, otherHub, always}, Share, "another hub"},
		{"a CRD handed over", []edit{sharedCRD, of(admin), free, from("web@1.0.0")}, TakeOver, ""},
		{"a later one handed over", []edit{sharedCRD, of(admin), free, from("web@3.0.0")}, Inherit, ""},
		{"somebody's CRD", []edit{sharedCRD, unmarked}, Share, "there already"},
		{"the same, adoptable", []edit{sharedCRD, unmarked, always, identical}, Adopt, ""},
		{"the same, but different", []edit{sharedCRD, unmarked, always, differs}, Share, "by hand"},
		{"a CRD that a Bundle left", []edit{sharedCRD, unmarked, released, asAdmin, from("web@1.0.0")}, Adopt, ""},
		{"a later one that it left", []edit{sharedCRD, unmarked, released, from("web@3.0.0")}, Share, "later"},

		{"dropped", []edit{dropped}, AskHandOver, ""},
		{"dropped and free", []edit{dropped, free}, Prune, ""},
		{"dropped and gone", []edit{dropped, absent}, Skip, ""},
		{"dropped, with no mark left", []edit{dropped, unmarked, known, free}, Skip, ""},
		{"dropped, and another's by now", []edit{dropped, of(sibling), known, free}, Skip, ""},
		{"a twin", []edit{dropped, twin, free}, Skip, ""},
		{"dropped and held", []edit{dropped, free, onHold}, Hold, ""},
		{"finalizing", []edit{dropped, deleting}, Wait, "finalizers"},
		{"wanted by another", []edit{dropped, reserved}, Wait, "take it over"},
		{"perhaps wanted by a chart", []edit{dropped, answer(handover.UnknownChart)}, Wait, "a chart of"},
		{"perhaps wanted", []edit{dropped, orphan, impatient, answer(handover.Wait)}, Wait, "nothing is pruned"},
		{"orphaned", []edit{dropped, orphan, impatient, reserved}, Release, ""},
		{"adopted", []edit{dropped, free, adopted}, Release, ""},
		{"adopted, and to be pruned", []edit{dropped, free, adopted, prune("true")}, Prune, ""},
		{"adopted, with pruneAdopted", []edit{dropped, free, adopted, prunesAdopted}, Prune, ""},
		{"such a volume", []edit{dropped, free, adopted, prunesAdopted, kind("PersistentVolume")}, Release, ""},
		{"adopted from Helm", []edit{dropped, free, adopted, releaseStays}, Prune, ""},
		{"left by Helm", []edit{dropped, unmarked, ofRelease, free}, Prune, ""},
		{"left by Helm, to be kept", []edit{dropped, unmarked, ofRelease, free, prune("false")}, Skip, ""},
		{"left by Helm, and wanted", []edit{dropped, unmarked, ofRelease, reserved}, Wait, "take it over"},
		{"left by Helm, and taken since", []edit{dropped, of(sibling), ofRelease, free}, Skip, ""},
		{"a quota left by Helm", []edit{dropped, unmarked, kind("ResourceQuota"), ofRelease, free, hubRights}, Skip, ""},
		{"a mistyped annotation", []edit{dropped, free, prune("False")}, Release, ""},
		{"a volume", []edit{dropped, free, kind("PersistentVolume")}, Release, ""},
		{"a namespace to be pruned", []edit{dropped, free, kind("Namespace"), prune("true")}, Prune, ""},
		{"an owner's quota", []edit{dropped, free, kind("ResourceQuota"), adopted, prune("true"), hubRights}, Release, ""},
	} {
		id := manifest.ID{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}
		c := Case{
			Manifest: &manifest.Object{ID: id, Hash: ourHash},
			Live:     &Live{ID: id, UID: "uid", Hub: "hub", Owner: tenant, Hash: ourHash, Applied: true},
			Policy:   Policy{Hub: "hub", Owner: tenant},
		}
		for _, change := range test.edits {
			change(&c)
		}
		if got := Decide(c); got.Action != test.want || !strings.Contains(got.Message, test.says) {
			t.Errorf("%s: got %s %q, want %s %q", test.name, got.Action, got.Message, test.want, test.says)
		}
	}
}

func TestACRDWithNoVersionIsKnownByTheChartThatItLastMatched(t *testing.T) {
	c := Case{
		Manifest: &manifest.Object{},
		Live:     &Live{UID: "uid", Hub: "hub", Owner: admin, Hash: ourHash, Applied: true},
		Policy:   Policy{Hub: "hub", Owner: admin},
		Facts:    Facts{Drift: NoDrift},
	}
	sharedCRD(&c)
	c.Manifest.Hash = ourHash
	atRest := Decide(c)
	if atRest.Action != Leave {
		t.Fatalf("with its own chart, the verdict is %s", atRest.Action)
	}

	c.Known = atRest.Known
	changed(&c)
	for version, want := range map[string]Action{"web@1.0.0": NoteVersion, "web@3.0.0": Update} {
		c.Manifest.Origin.Version = version
		if got := Decide(c); got.Action != want || got.Known.ChartVersion != "web@2.0.0" {
			t.Errorf("with %s, the verdict is %+v, want %s", version, got, want)
		}
	}
}
