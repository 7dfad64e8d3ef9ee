// Package verdict decides what is to be done with one object in one member. The worker carries the verdict out
// and a preview reports it, so the two cannot disagree. The package reads no clock and talks to no cluster.
package verdict

import "github.com/flotilla-dev/flotilla/pkg/manifest"

// Action is what is to be done with an object.
type Action string

// Some facts cost a request, or make another Bundle wait, so Decide asks for them only where they matter.
// The caller adds the answer to the case's Facts, and calls Decide again.
const (
	// AskHandOver asks for Facts.HandOver, about the object as one of Verdict.Holder.
	AskHandOver Action = "AskHandOver"
	// AskDrift asks for Facts.Drift.
	AskDrift Action = "AskDrift"
	// AskChanges asks for Facts.Changes.
	AskChanges Action = "AskChanges"
	// AskLeftByHelm asks for Facts.LeftByHelm.
	AskLeftByHelm Action = "AskLeftByHelm"
)

// These actions write to the member.
const (
	// Create applies an object that does not exist.
	Create Action = "Create"
	// Restore creates again an object that somebody has deleted.
	Restore Action = "Restore"
	// Update gives one of the Bundle's objects a new manifest.
	Update Action = "Update"
	// Repair undoes drift.
	Repair Action = "Repair"
	// Adopt takes an object that no Bundle has.
	Adopt Action = "Adopt"
	// TakeOver takes an object that this hub made, and that is handed over to the Bundle.
	TakeOver Action = "TakeOver"
	// Inherit takes over a shared CRD by its marks alone, and leaves its content.
	Inherit Action = "Inherit"
	// NoteVersion gives the Bundle's own shared CRD the chart version that it lacks, and leaves its content.
	NoteVersion Action = "NoteVersion"
	// Recreate deletes and creates an object, because an immutable field is to change.
	Recreate Action = "Recreate"
	// ReplaceJob deletes a Job that runs once or has a TTL, and creates it with its new manifest unless that has run.
	ReplaceJob Action = "ReplaceJob"
	// ReplaceHook deletes the object that has a hook's name, and creates the hook.
	ReplaceHook Action = "ReplaceHook"
	// DiscardHook deletes a failed hook whose policy says so, if it is still there.
	DiscardHook Action = "DiscardHook"
	// RestoreMarks puts Flotilla's marks back, and leaves the other drift to be reported.
	RestoreMarks Action = "RestoreMarks"
	// RestoreHold puts back a hold annotation that was dropped by accident.
	RestoreHold Action = "RestoreHold"
	// Prune deletes an object that the Bundle no longer lists.
	Prune Action = "Prune"
	// Release takes the marks off such an object, and leaves it in the member.
	Release Action = "Release"
)

// These actions write nothing.
const (
	// Leave means that the object is as its manifest says.
	Leave Action = "Leave"
	// Skip means that the Bundle has nothing to do under this name, and nothing to wait for.
	Skip Action = "Skip"
	// Share means that a shared CRD is there, and is not the Bundle's to write. The verdict says why.
	Share Action = "Share"
	// Expire means that a Job with a TTL has removed itself, or is doing so.
	Expire Action = "Expire"
	// AwaitHook means that the hook's object was created for the present event.
	AwaitHook Action = "AwaitHook"
	// ReportDrift means that the object has drifted, and is not to be repaired.
	ReportDrift Action = "ReportDrift"
	// Hold means that somebody has put the hold annotation on the object.
	Hold Action = "Hold"
	// Wait means that something else has to happen first. The verdict says what.
	Wait Action = "Wait"
	// Conflict means that the Bundle may not have the object. The verdict says why.
	Conflict Action = "Conflict"
	// Fail means that the member refuses to change an immutable field, and the object may not be replaced.
	Fail Action = "Fail"
)

// Standing says whose a live object has turned out to be.
type Standing int8

const (
	// Undecided is the standing of an object that is absent, or whose owner does not matter to the verdict.
	Undecided Standing = iota
	// Ours is the standing of an object that the Bundle has.
	Ours
	// Foreign is the standing of an object that has a listed name, and that the Bundle does not have.
	Foreign
)

// Verdict is the decision on a Case.
type Verdict struct {
	Action Action
	// Reason and Message explain Wait, Conflict and Hold, in the words of a Bundle's status.
	Reason, Message string
	// Holder is set with AskHandOver.
	Holder   manifest.Owner
	Standing Standing
	// Known is what to remember of the object, if its standing is Ours.
	Known Known
}

// Decide says what is to be done with an object, or which fact it needs to tell.
func Decide(c Case) Verdict {
	switch {
	case c.Manifest == nil:
		return decideDropped(c)
	case c.Manifest.Hook() != nil:
		return decideHook(c)
	case c.Manifest.SharedCRD():
		return decideShared(c)
	}
	return decideListed(c)
}

func do(action Action) Verdict { return Verdict{Action: action} }

func wait(reason, message string) Verdict {
	return Verdict{Action: Wait, Reason: reason, Message: message}
}

func (v Verdict) onOurs(known Known) Verdict {
	v.Standing = Ours
	v.Known = known
	return v
}

func (v Verdict) onForeign() Verdict {
	v.Standing = Foreign
	return v
}
