package verdict

import (
	"cmp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A CRD from a chart's folder crds is shared. A release that finds it in the member goes on without owning it.
// Only its owner writes it, and only if that cannot be a step back: an older schema drops fields of stored objects.

// UnknownChart is the chart version of a CRD that had none, and was left as it was because it may be the later one.
const UnknownChart = "unknown"

func (l *Live) statesChartVersion() bool {
	return l.ChartVersion != "" && l.ChartVersion != UnknownChart
}

// age says how the chart of a manifest compares with the one that the live CRD is from.
type age int8

const (
	// unstated means that the CRD does not say where it is from.
	unstated age = iota
	// unrelated means that it is from another chart, whose versions say nothing of this one's.
	unrelated
	older
	notOlder
)

// ageOf compares two values of the annotation chart-version.
func ageOf(ours, live string) age {
	if live == "" {
		return unstated
	}
	ourChart, ourText, _ := strings.Cut(ours, "@")
	liveChart, liveText, _ := strings.Cut(live, "@")
	ourVersion, ourErr := semver.NewVersion(ourText)
	liveVersion, liveErr := semver.NewVersion(liveText)
	switch {
	case ourChart != liveChart || ourErr != nil || liveErr != nil:
		return unrelated
	case ourVersion.LessThan(liveVersion):
		return older
	}
	return notOlder
}

func decideShared(c Case) Verdict {
	switch {
	case c.Live == nil:
		return decideListed(c)
	case c.Live.Terminating:
		return terminating
	case !c.owned():
		return decideForeignShared(c).onForeign()
	}
	c.Known = c.Known.With(c.Live)
	if c.Known.Hash == c.Manifest.Hash {
		if !c.Live.statesChartVersion() {
			c.Known.ChartVersion = c.Manifest.Origin.Version
		}
		return decideListed(c)
	}
	instead, may := c.mayWriteShared(true)
	if may {
		return decideListed(c)
	}
	mayBeMarked := c.Live.Hash != "" && !c.Live.Held && !c.Policy.Halted
	if instead.Action == Share && c.Live.ChartVersion == "" && mayBeMarked {
		// Unless the CRD itself says that it is ahead of the chart, the next edit or restart would take it back.
		instead.Action = NoteVersion
	}
	return instead.onOurs(c.Known)
}

func decideForeignShared(c Case) Verdict {
	live := c.Live
	claimed := claim(c)
	// What another Bundle of this hub has released needs a new owner, or nobody would upgrade it.
	leftByRelease := claimed.Reason == v1alpha1.ReasonAlreadyExists && live.ChartVersion != "" &&
		strings.HasPrefix(live.ReleasedBy, c.Policy.Hub+",")
	switch {
	case claimed.Action == AskHandOver || claimed.Action == Wait:
		return claimed
	case claimed.Reason == v1alpha1.ReasonOwnedByOther:
		return share("it is " + claimed.Message)
	case !allows(claimed) && !leftByRelease || live.Held:
		return share("it was there already")
	}
	released, _ := c.releasedByOwner()
	instead, may := c.mayWriteShared(released)
	switch {
	case may && claimed.Action == TakeOver:
		return claimed
	case may:
		return do(Adopt)
	case instead.Action == Share && c.markedByThisHub() && live.hasOwner():
		// Its last owner waits until it is taken.
		return Verdict{Action: Inherit, Message: instead.Message}
	}
	return instead
}

// mayWriteShared reports whether the manifest may be applied over the live CRD, and otherwise what to do instead.
// wasOurs is true if the Bundle is the one that last wrote it.
func (c Case) mayWriteShared(wasOurs bool) (instead Verdict, may bool) {
	version := cmp.Or(c.Known.With(c.Live).ChartVersion, c.Live.ChartVersion)
	switch ageOf(c.Manifest.Origin.Version, version) {
	case notOlder:
		return Verdict{}, true
	case older:
		return share("it is from the later " + version), false
	case unstated:
		// An earlier release of Flotilla wrote it, from the chart that the Bundle had before.
		if wasOurs && !c.Facts.RollsBack {
			return Verdict{}, true
		}
	}
	switch {
	case c.Facts.Changes == nil:
		return do(AskChanges), false
	case len(*c.Facts.Changes) == 0:
		return Verdict{}, true
	}
	const advice = "To have it upgraded from now on, apply the chart's by hand"
	return share("it differs, and may be the later one. " + advice), false
}

func share(why string) Verdict { return Verdict{Action: Share, Message: "is left as it is, as " + why} }
