package view

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// KindSource is the kind of a Version that is the commit of a source.
const KindSource = "Source"

// Version is one source, image or chart of a Bundle: what runs where, and what waits. All of it is plain text.
// Its JSON is what `flotilla versions -o json` prints, and so may only grow.
type Version struct {
	// Bundle is as in Bundle/shop/web.
	Bundle string `json:"bundle"`
	// Kind is Source, Image or Chart.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Wanted is the ref, the range, the pattern or the exact version in the spec.
	Wanted string `json:"wanted"`
	// Latest is what the latest revision has.
	Latest  string    `json:"latest,omitempty"`
	Running []Running `json:"running,omitempty"`
	// Next is a commit or version that waits. Reason and Message say why, or else what is wrong.
	Next    string `json:"next,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Running is a commit or version, with the members that are to run it.
type Running struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest,omitempty"`
	Members []string `json:"members"`
}

// VersionsOf returns a Bundle's sources, then its charts from repositories, and then its images.
func VersionsOf(b *v1alpha1.Bundle) []Version {
	var all []Version
	for i, reading := range artifact.Readings(&b.Spec.Content) {
		v := newVersion(b, func(revision int64) Running { return commitIn(b, reading.Name, revision) })
		v.Kind, v.Name, v.Wanted = KindSource, reading.Name, SourcesOf(b)[i].Ref
		v.noteSource(artifact.EntryOf(&b.Status, reading.Name))
		if reading.IsPromoted(b) {
			v.notePromotion(b, artifact.EntryOf(&b.Status, reading.Name).Commit, reading.CommitIn)
		}
		all = append(all, v)
	}
	for _, entry := range artifact.AllEntries(&b.Spec.Content) {
		v := newVersion(b, func(revision int64) Running { return versionIn(b, entry, revision) })
		v.Kind, v.Name, v.Wanted = string(entry.Kind), entry.Name, entry.Wanted()
		v.noteEntry(entry.StatusIn(&b.Status))
		if entry.IsPromoted(b) {
			v.notePromotion(b, v.Latest, func(offer *v1alpha1.Offer) string {
				return cmp.Or(entry.OfferedIn(offer), &v1alpha1.ResolvedVersion{}).Version
			})
		}
		all = append(all, v)
	}
	return all
}

// newVersion groups a Bundle's members by what their revisions have. The newest comes first.
func newVersion(b *v1alpha1.Bundle, in func(revision int64) Running) Version {
	members := map[int64][]string{}
	var revisions []int64
	for _, cluster := range b.Status.Clusters {
		if cluster.Revision == 0 || cluster.Placement == v1alpha1.PlacementWithdrawn {
			continue
		}
		if members[cluster.Revision] == nil {
			revisions = append(revisions, cluster.Revision)
		}
		members[cluster.Revision] = append(members[cluster.Revision], cluster.Name)
	}
	slices.Sort(revisions)
	v := Version{Bundle: plan.OwnerOf(b).String(), Latest: in(b.Status.Revision).Version}
	for _, revision := range slices.Backward(revisions) {
		has := in(revision)
		i := slices.IndexFunc(v.Running, func(r Running) bool {
			return r.Version == has.Version && r.Digest == has.Digest
		})
		if i < 0 && has.Version != "" {
			i = len(v.Running)
			v.Running = append(v.Running, has)
		}
		if i >= 0 {
			v.Running[i].Members = slices.Sorted(slices.Values(append(v.Running[i].Members, members[revision]...)))
		}
	}
	return v
}

func commitIn(b *v1alpha1.Bundle, source string, revision int64) Running {
	for _, pin := range b.Status.SourcePins {
		if pin.Source == source && pin.FirstRevision <= revision && revision <= pin.LastRevision {
			return Running{Version: pin.Commit}
		}
	}
	return Running{}
}

func versionIn(b *v1alpha1.Bundle, entry artifact.Entry, revision int64) (found Running) {
	if pinned := entry.PinFor(b.Status.VersionPins, revision); pinned != nil {
		return Running{Version: pinned.Version, Digest: pinned.Digest}
	}
	// The range of a chart's pin can span revisions that had another version. The pin that began last is theirs.
	var began int64
	for _, pin := range b.Status.ChartPins {
		covers := pin.FirstRevision <= revision && revision <= pin.LastRevision
		fits := revision != b.Status.Revision || pin.Version == entry.Exact
		if pin.Repository == entry.URL && pin.Chart == entry.Chart && covers && fits && pin.FirstRevision > began {
			began = pin.FirstRevision
			found = Running{Version: pin.Version, Digest: pin.Digest}
		}
	}
	return found
}

func (v *Version) noteSource(status v1alpha1.SourceStatus) {
	switch {
	case status.Failure != nil:
		v.Next, v.Reason, v.Message = status.Failure.Commit, status.Failure.Reason, status.Failure.Message
	case status.Waiting != "":
		v.Next, v.Reason, v.Message = status.Waiting, v1alpha1.ReasonFollowPaused, "follow.paused is set"
	case status.Held != nil:
		v.Next, v.Reason, v.Message = status.Held.Commit, v1alpha1.ReasonRolledBack, "a rollback has left it"
	}
}

func (v *Version) noteEntry(status v1alpha1.VersionStatus) {
	v.Reason, v.Message = status.Reason, status.Message
	if len(status.Newer) > 0 {
		v.Next = status.Newer[len(status.Newer)-1].Version
	}
	if status.Failure != nil {
		v.Reason, v.Message = status.Failure.Reason, status.Failure.Message
	}
}

// notePromotion has a promoted entry say what the Bundle's promotion waits for, if that concerns the entry.
func (v *Version) notePromotion(b *v1alpha1.Bundle, has string, offered func(*v1alpha1.Offer) string) {
	promotion := b.Status.Promotion
	switch {
	case promotion == nil || promotion.Reason == "":
	case promotion.Next == nil:
		v.Reason, v.Message = promotion.Reason, promotion.Message
	case offered(promotion.Next) != has:
		v.Next, v.Reason, v.Message = offered(promotion.Next), promotion.Reason, promotion.Message
	}
}

// Short returns one of the commits or versions of v as a table shows it.
func (v Version) Short(version string) string {
	if v.Kind == KindSource {
		return ShortCommit(version)
	}
	return version
}

// Why returns the reason and the message on one line.
func (v Version) Why() string { return oneLine(explained(v.Reason, v.Message)) }

// Coming returns the commit or version that no member has yet, if there is one, and why it waits.
func (v Version) Coming() (next, why string) {
	runsLatest := slices.ContainsFunc(v.Running, func(r Running) bool { return r.Version == v.Latest })
	if v.Latest != "" && !runsLatest && v.Why() == "" {
		return v.Latest, "it has reached no member"
	}
	return v.Next, v.Why()
}

// Versions shows what runs where for some Bundles, with a row for each commit or version that some member has.
func (s Style) Versions(bundles []*v1alpha1.Bundle) string {
	var rows [][]cell
	for _, b := range bundles {
		name := strings.TrimPrefix(b.Namespace+"/"+b.Name, "/")
		for _, v := range VersionsOf(b) {
			rows = append(rows, versionRows(name, v)...)
		}
	}
	return s.table(versionsHeader, rows)
}

var versionsHeader = []string{"BUNDLE", "KIND", "NAME", "WANTED", "RUNS", "MEMBERS", "NEXT", "WHY"}

func versionRows(bundle string, v Version) (rows [][]cell) {
	next, why := v.Coming()
	running := v.Running
	if len(running) == 0 {
		running = []Running{{}}
	}
	for i, r := range running {
		row := make([]cell, len(versionsHeader))
		if i == 0 {
			row = []cell{
				plain(bundle), plain(v.Kind), plain(v.Name), plain(v.Wanted), {}, {}, plain(v.Short(next)), {why, Busy},
			}
		}
		row[4] = plain(v.Short(r.Version))
		row[5] = plain(Names(r.Members))
		rows = append(rows, row)
	}
	return rows
}

// versions shows a Bundle's images and its charts with a range, and where it stands with promotion.
func (s Style) versions(b *v1alpha1.Bundle) string {
	var rows [][]cell
	if len(b.Status.Versions) > 0 {
		for _, v := range VersionsOf(b) {
			if v.Kind != KindSource {
				rows = append(rows, versionRows("", v)...)
			}
		}
	}
	text := s.table(versionsHeader, rows)
	if line := PromotionLine(b); line != "" {
		text += line + "\n"
	}
	return text
}
