package verdict

import "github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"

// HeldMessage is what status says of an object that has the hold annotation.
const HeldMessage = "held in the member; remove its annotation " + v1alpha1.AnnotationHold +
	" to let Flotilla write it"

// TerminatingMessage is what status says of a listed object that is being deleted.
const TerminatingMessage = "is being deleted in the member; it is created again once it is gone"

var (
	held        = Verdict{Action: Hold, Reason: v1alpha1.ReasonHeld, Message: HeldMessage}
	terminating = wait(v1alpha1.ReasonTerminating, TerminatingMessage)
)

// decideListed goes by whether the object exists, and whose it is.
func decideListed(c Case) Verdict {
	switch {
	case c.Live == nil:
		return decideAbsent(c)
	case !c.owned():
		return decideForeign(c).onForeign()
	}
	known := c.Known.With(c.Live)
	if c.Live.Reverted && known.Hash == "" && c.Policy.Routine {
		// It was reverted while the server was down, and status says that it had this manifest before.
		known.Hash = c.Manifest.Hash
	}
	// `kubectl rollout undo` puts back all annotations of an earlier day, and so drops the hold by accident.
	lostHold := known.Held && c.Live.Reverted && !c.Live.Held
	if lostHold && !c.Live.Terminating {
		return do(RestoreHold).onOurs(known)
	}
	known.Held = c.Live.Held && !c.Live.Reverted
	return decideOwned(c, known).onOurs(known)
}

func decideAbsent(c Case) Verdict {
	switch {
	case c.Facts.HasRun && c.Manifest.Expires:
		return do(Expire)
	case c.Facts.HasRun:
		return do(Skip)
	case c.Known.Hash == c.Manifest.Hash:
		return do(Restore)
	}
	return do(Create)
}

func decideForeign(c Case) Verdict {
	claimed := claim(c)
	switch {
	case !allows(claimed):
		return claimed
	case c.Live.Terminating:
		return terminating
	case c.Live.Held:
		return held
	case claimed.Action == AskChanges && c.Facts.Changes == nil:
		return claimed
	case claimed.Action == AskChanges && len(*c.Facts.Changes) > 0:
		path := (*c.Facts.Changes)[0].Path
		return alreadyExists("exists and differs in " + path + "; make it match, or set spec.adoption to Always")
	case c.Facts.Immutable && c.Manifest.Once && !forbidsDeletion(c.Live.Prune):
		return do(ReplaceJob)
	case c.Facts.Immutable:
		return do(Fail)
	case claimed.Action == AskChanges:
		return do(Adopt)
	}
	return claimed
}

func decideOwned(c Case, known Known) Verdict {
	want := c.Manifest
	live := c.Live
	hasManifest := known.Hash == want.Hash
	switch {
	case live.Terminating && want.Expires && hasManifest:
		return do(Expire)
	case live.Terminating && want.Once && c.Facts.HasRun:
		return do(Skip)
	case live.Terminating:
		return terminating
	case live.Held:
		return held
	case want.Once && !hasManifest && known.Hash != "":
		return do(ReplaceJob)
	case c.Facts.Immutable && want.Expires && c.Facts.HasRun && !hasManifest && !forbidsDeletion(live.Prune):
		// The Bundle has gone back to a manifest that has run. The later Job goes, and none takes its place.
		return do(ReplaceJob)
	case c.Facts.Immutable && want.Recreate && !forbidsDeletion(live.Prune):
		return do(Recreate)
	case c.Facts.Immutable:
		return do(Fail)
	case !hasManifest:
		return do(Update)
	}
	return decideDrift(c, known)
}

// decideDrift decides on an object that was applied from the manifest that it is to have.
func decideDrift(c Case, known Known) Verdict {
	marked := c.hasAllMarks(known)
	onlyReports := c.Policy.Drift == v1alpha1.DriftReport
	switch {
	case c.Facts.Drift == Unexamined:
		return do(AskDrift)
	case c.Facts.Drift == NoDrift && marked:
		return do(Leave)
	case c.Policy.Halted, onlyReports && marked:
		return do(ReportDrift)
	case onlyReports && c.Facts.Drift == ContentDrifted:
		// An object is watched only while it has its marks.
		return do(RestoreMarks)
	}
	return do(Repair)
}

func (c Case) hasAllMarks(known Known) bool {
	live := c.Live
	if !live.Applied || live.Hub == "" || live.Hash == "" {
		return false
	}
	return live.Owner == c.Policy.Owner && live.Adopted == known.Adopted
}
