package handover

import (
	"iter"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type rows map[manifest.Owner]Row

func (r rows) Row(owner manifest.Owner) (Row, bool)            { row, ok := r[owner]; return row, ok }
func (r rows) Rows(manifest.ID) iter.Seq2[manifest.Owner, Row] { return maps.All(r) }

type undecided = map[manifest.Owner]*assignment.Wanted

var (
	object   = manifest.ID{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}
	old      = manifest.Owner{Namespace: "shop", Name: "old"}
	next     = manifest.Owner{Namespace: "shop", Name: "next"}
	stranger = manifest.Owner{Namespace: "other", Name: "next"}
	admin    = manifest.Owner{Name: "admin"}

	naming = wanted(v1alpha1.Content{Resources: []runtime.RawExtension{{Raw: []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings"}}`)}}})
	// selecting has a selector of fromHost, which may or may not find the object.
	selecting = wanted(v1alpha1.Content{FromHost: []v1alpha1.HostReference{{APIVersion: "v1", Kind: "ConfigMap"}}})
	nothing   = wanted(v1alpha1.Content{})
	// unrendered has a chart, which may render anything.
	unrendered = wanted(v1alpha1.Content{Charts: []v1alpha1.Chart{{Name: "app"}}})
)

func wanted(content v1alpha1.Content) *assignment.Wanted {
	content.DefaultNamespace = "shop"
	return assignment.WantedBy(&v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{Content: content}})
}

func placed(latest, delivered *assignment.Wanted) Row {
	return Row{Wanted: latest, Delivered: delivered, Placed: true}
}

func backlog(undecided undecided) *assignment.Backlog {
	return &assignment.Backlog{Taken: 2, Bundles: sets.New(old, next, stranger, admin), Undecided: undecided}
}

func TestAnObjectIsPrunedOnlyIfNoOtherBundleMayTakeIt(t *testing.T) {
	free, reserved := Verdict{Outcome: Free}, Verdict{Outcome: Reserved, For: next}
	for name, c := range map[string]struct {
		owner     manifest.Owner
		table     rows
		undecided undecided
		want      Verdict
	}{
		"nobody lists it":                        {old, rows{next: placed(nothing, nothing)}, nil, free},
		"only the owner does, on its latest one": {old, rows{old: placed(naming, nothing)}, undecided{old: naming}, free},
		"another Bundle does":                    {old, rows{next: placed(naming, naming)}, nil, reserved},
		"one whose rollout has yet to get there": {old, rows{next: placed(naming, nothing)}, nil, reserved},
		"one that waits for a dependency":        {old, rows{next: {Wanted: naming, Placed: true}}, nil, reserved},
		"one that is leaving":                    {old, rows{next: {Wanted: naming, Remove: true}}, nil, free},
		"one whose withdrawal is held":           {old, rows{next: {Wanted: naming, Delivered: naming}}, nil, reserved},
		"the same, on a revision without it":     {old, rows{next: {Wanted: naming, Delivered: nothing}}, nil, free},
		"a selector that found it":               {old, rows{next: placed(selecting, naming)}, nil, reserved},
		"a selector that did not":                {old, rows{next: placed(selecting, nothing)}, nil, free},
		"a selector that cannot be read":         {old, rows{next: {Wanted: selecting, Placed: true}}, nil, reserved},
		"one that is not decided yet":            {old, nil, undecided{next: naming}, Verdict{Outcome: Reserved, For: next, Provisional: true}},
		"an undecided one that wants other ones": {old, nil, undecided{next: nothing, admin: nil}, free},
		"a chart that has not been rendered":     {old, rows{next: {Wanted: unrendered, Placed: true}}, nil, Verdict{Outcome: UnknownChart, For: next}},
		"the same, of another namespace":         {old, rows{stranger: {Wanted: unrendered, Placed: true}}, nil, free},
		"a chart that renders other objects":     {old, rows{next: placed(unrendered.With(nil), nothing)}, nil, free},
		"a chart that renders it":                {old, rows{next: placed(unrendered.With([]*manifest.Object{{ID: object}}), nothing)}, nil, reserved},
		"a Bundle of another namespace":          {old, rows{stranger: placed(naming, naming)}, nil, free},
		"a tenant, from a ClusterBundle":         {admin, rows{next: placed(naming, naming)}, undecided{old: naming}, free},
		"two, of which the first is named":       {old, rows{next: placed(naming, naming), admin: placed(naming, naming)}, nil, Verdict{Outcome: Reserved, For: admin}},
	} {
		if got := Decide(Case{Object: object, Owner: c.owner, Asker: c.owner, DecidedAt: 1}, c.table, backlog(c.undecided)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAnObjectIsTakenOnlyIfItsOwnerHasSurelyDroppedIt(t *testing.T) {
	free, kept, unsure := Verdict{Outcome: Free}, Verdict{Outcome: Reserved, For: old}, Verdict{Outcome: Reserved, For: old, Provisional: true}
	for name, c := range map[string]struct {
		owner     manifest.Owner
		table     rows
		undecided undecided
		want      Verdict
	}{
		"it lists it":                     {old, rows{old: placed(naming, naming)}, nil, kept},
		"it has dropped it":               {old, rows{old: placed(nothing, nothing)}, nil, free},
		"but not in this member yet":      {old, rows{old: placed(nothing, naming)}, nil, kept},
		"it lists it again":               {old, rows{old: placed(naming, nothing)}, nil, kept},
		"it is leaving":                   {old, rows{old: {Wanted: naming, Remove: true}}, nil, free},
		"it is suspended":                 {old, rows{old: {Wanted: naming, Remove: true, Halted: true}}, nil, kept},
		"its revision cannot be rendered": {old, rows{old: {Wanted: nothing, Placed: true}}, nil, kept},
		"its new chart may render it":     {old, rows{old: placed(unrendered, nothing)}, nil, kept},
		"it has been edited since":        {old, rows{old: placed(nothing, nothing)}, undecided{old: nothing}, unsure},
		"it has no assignment here":       {old, nil, nil, unsure},
		"the hub does not have it":        {manifest.Owner{Namespace: "shop", Name: "lost"}, nil, nil, Verdict{Outcome: UnknownOwner, Provisional: true}},
		"a ClusterBundle dropped it":      {admin, rows{admin: placed(nothing, nothing)}, nil, Verdict{Outcome: Reserved, For: admin}},
	} {
		if got := Decide(Case{Object: object, Owner: c.owner, Asker: next, DecidedAt: 1}, c.table, backlog(c.undecided)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestNothingIsDecidedOnABacklogFromBeforeTheAssignment(t *testing.T) {
	for _, asker := range []manifest.Owner{old, next} {
		c, table := Case{Object: object, Owner: old, Asker: asker, DecidedAt: 3}, rows{old: placed(nothing, nothing)}
		if got := Decide(c, table, nil); got.Outcome != Wait {
			t.Errorf("%s with no backlog: %+v", asker, got)
		}
		failing := backlog(nil)
		failing.Failure = "etcd is down"
		if got := Decide(c, table, failing); got.Outcome != Wait || got.Failure != failing.Failure {
			t.Errorf("%s with an old backlog: %+v", asker, got)
		}
	}
}

func TestAChartThatFailsHoldsUpOnlyAPlausibleHandOver(t *testing.T) {
	chartIn := func(namespace string) *assignment.Wanted {
		return wanted(v1alpha1.Content{Charts: []v1alpha1.Chart{{Name: "app", Namespace: namespace}}})
	}
	neighbour := manifest.ID{Kind: "Role", Namespace: "shop", Name: "reader"}
	platform := manifest.Owner{Name: "platform"}
	for name, c := range map[string]struct {
		owner manifest.Owner
		row   Row
		want  Outcome
	}{
		"it is about to be rendered":       {old, Row{Wanted: chartIn("other")}, UnknownChart},
		"it fails in another namespace":    {old, Row{Wanted: chartIn("other"), Failing: true}, Free},
		"it fails in the same namespace":   {old, Row{Wanted: chartIn("shop"), Failing: true}, UnknownChart},
		"it has had the object":            {old, Row{Wanted: chartIn("other"), Failing: true, Had: []manifest.ID{object}}, UnknownChart},
		"it has one beside a tenant's":     {old, Row{Wanted: chartIn("other"), Failing: true, Had: []manifest.ID{neighbour}}, Free},
		"it has one beside the platform's": {platform, Row{Wanted: chartIn("other"), Failing: true, Had: []manifest.ID{neighbour}}, UnknownChart},
	} {
		c.row.Placed = true
		if got := Decide(Case{Object: object, Owner: c.owner, Asker: c.owner}, rows{admin: c.row}, backlog(nil)); got.Outcome != c.want {
			t.Errorf("%s: got %+v, want %v", name, got, c.want)
		}
	}
	stopped := backlog(undecided{admin: chartIn("other")})
	stopped.Stopped = sets.New(admin)
	if got := Decide(Case{Object: object, Owner: old, Asker: old}, rows{}, stopped); got.Outcome != Free {
		t.Errorf("a Bundle that cannot be decided gives %+v", got)
	}
}

func TestAStalledBundleHoldsOnlyThePrunesOfWhatItCouldOwn(t *testing.T) {
	elsewhere := assignment.WantedBy(&v1alpha1.Bundle{})
	here := placed(nothing, nothing)
	for name, c := range map[string]struct {
		table rows
		want  []manifest.Owner
	}{
		"one of the same namespace":                       {rows{next: here}, []manifest.Owner{next}},
		"one that is not in this member":                  {rows{}, nil},
		"one of another namespace":                        {rows{stranger: here}, nil},
		"a ClusterBundle, though it has nothing here yet": {rows{admin: placed(elsewhere, elsewhere)}, []manifest.Owner{admin}},
		"two, of which both are to be named":              {rows{admin: here, next: here}, []manifest.Owner{admin, next}},
	} {
		followers := assignment.Followers{
			Resolved: map[manifest.Owner]string{old: "c2"}, Behind: []manifest.Owner{next, stranger, admin},
		}
		behind := backlog(nil)
		behind.Lagging = append(behind.Lagging, followers)
		got := Decide(Case{Object: object, Owner: old, Asker: old, DecidedAt: 1}, c.table, behind)
		if (got.Outcome == Free) != (c.want == nil) {
			t.Errorf("%s: got %+v", name, got)
		}
		for _, owner := range c.want {
			if !strings.Contains(got.Awaited, owner.String()) {
				t.Errorf("%s: %q does not name %s", name, got.Awaited, owner)
			}
		}
	}
}

func TestABundleThatHasJustTakenACommitPrunesNothingByItsLastOne(t *testing.T) {
	prune, table := Case{Object: object, Owner: old, Asker: old}, rows{old: placed(nothing, nothing)}
	taking := backlog(undecided{old: unrendered})
	if got := Decide(prune, table, taking); got.Outcome == Free || !got.Provisional {
		t.Errorf("while it is undecided: %+v", got)
	}
	if got := Decide(prune, rows{old: {Remove: true}}, taking); got.Outcome != Free {
		t.Errorf("while it is withdrawn: %+v", got)
	}
	taking.Stopped = sets.New(old)
	if got := Decide(prune, table, taking); got.Outcome != Free {
		t.Errorf("once it cannot be decided: %+v", got)
	}
}

func TestAMemberThatIsKeptOnAnEarlierRevisionKeepsWhatALaterOneHasAgain(t *testing.T) {
	behind := func(latest *assignment.Wanted) Row {
		return Row{Wanted: latest, Delivered: nothing, Placed: true, AwaitsLatest: true}
	}
	failing := behind(unrendered)
	failing.Failing = true
	for name, c := range map[string]struct {
		own  Row
		want Outcome
	}{
		"the later revision has it":     {behind(naming), WantedAgain},
		"it does not":                   {behind(nothing), Free},
		"its chart is not rendered yet": {behind(unrendered), UnknownChart},
		"its chart cannot be rendered":  {failing, Free},
		"it has been rolled back":       {placed(naming, nothing), Free},
	} {
		got := Decide(Case{Object: object, Owner: old, Asker: old}, rows{old: c.own}, backlog(nil))
		if got.Outcome != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
