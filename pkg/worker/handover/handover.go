// Package handover decides what becomes of an object that one Bundle has and another
// may want. An object that moves between Bundles must keep its UID, whichever of the
// two is decided first. The package reads no clock and talks to no cluster.
package handover

import (
	"iter"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// Table says which Bundle wants which object in one member.
type Table interface {
	// Row returns the row of a Bundle, if it has one.
	Row(manifest.Owner) (Row, bool)
	// Rows returns, in any order, at least the rows whose Wanted lists the object or has charts.
	Rows(manifest.ID) iter.Seq2[manifest.Owner, Row]
}

// Row is what one Bundle wants in the member.
type Row struct {
	// Wanted is what its latest spec lists, with what its charts render once that is known.
	Wanted *assignment.Wanted
	// Delivered is what the revision that the member gets now lists. It is nil if it gets none, or that is unknown.
	Delivered interface{ Lists(manifest.ID) bool }
	// Placed, Remove, Halted and AwaitsLatest are as in an assignment.
	Placed, Remove, Halted, AwaitsLatest bool
	// Failing is true if its generators cannot be run for the member. Had is then what they are known to have yielded.
	Failing bool
	Had     []manifest.ID
}

// RowOf returns the row that an assignment makes while it is unknown what its generators yield.
// compiled is its template, or nil.
func RowOf(a *assignment.Assignment, compiled *template.Template) Row {
	row := Row{Wanted: a.Wanted, Placed: a.Placed, Remove: a.Remove, Halted: a.Halt != "", AwaitsLatest: a.AwaitsLatest}
	if compiled != nil && !compiled.HasGenerators() {
		row.Delivered = compiled
	}
	return row
}

// Case is an object whose owner is in question.
type Case struct {
	Object manifest.ID
	// Owner is the Bundle that the object is marked with.
	Owner manifest.Owner
	// Asker is the owner itself, if it is about to prune the object, or else a Bundle that lists it.
	Asker manifest.Owner
	// DecidedAt is the tick of the asker's assignment, or of a later decision that the backlog must know of.
	DecidedAt assignment.Tick
}

// Outcome is what becomes of an object.
type Outcome int

const (
	// Wait means that the backlog is too old to tell.
	Wait Outcome = iota
	// Free means that no other Bundle is in the way: the asker may prune the object, or take it.
	Free
	// Reserved means that Verdict.For has the object and keeps it, or is about to take it over.
	Reserved
	// UnknownOwner means that the hub does not have the Bundle that the object is marked with.
	UnknownOwner
	// UnknownChart means that a chart of Verdict.For may want the object, and has not been rendered for the member.
	UnknownChart
	// UnknownCommit means that Verdict.For follows the same ref as the owner, and has not resolved the owner's commit.
	UnknownCommit
	// WantedAgain means that a later revision of the owner, which the member does not have yet, lists the object.
	WantedAgain
)

// Verdict is the decision on a Case.
type Verdict struct {
	Outcome Outcome
	// For is the Bundle that the object is reserved for.
	For manifest.Owner
	// Awaited names For and all others that UnknownCommit waits for.
	Awaited string
	// Provisional is true if a later backlog could change the verdict, even with the same table.
	Provisional bool
	// Failure, if set, is why the wait for a backlog may be long.
	Failure string
}

// Decide says whether the asker may go ahead with an object. The backlog may be nil.
func Decide(c Case, table Table, backlog *assignment.Backlog) Verdict {
	switch {
	case backlog == nil:
		return Verdict{Outcome: Wait, Provisional: true}
	case backlog.Taken <= c.DecidedAt:
		return Verdict{Outcome: Wait, Provisional: true, Failure: backlog.Failure}
	case c.Asker == c.Owner:
		return mayPrune(c, table, backlog)
	}
	return mayTake(c, table, backlog)
}

// mayTake lets the asker have an object only if its owner has surely dropped it.
func mayTake(c Case, table Table, backlog *assignment.Backlog) Verdict {
	row, assigned := table.Row(c.Owner)
	_, undecided := backlog.Undecided[c.Owner]
	switch {
	case !assigned && !backlog.Bundles.Has(c.Owner):
		return Verdict{Outcome: UnknownOwner, Provisional: true}
	case !assigned || undecided:
		return Verdict{Outcome: Reserved, For: c.Owner, Provisional: true}
	case row.keeps(c.Object) || !mayReceive(c.Asker, c.Owner):
		return Verdict{Outcome: Reserved, For: c.Owner}
	}
	return Verdict{Outcome: Free}
}

// mayPrune lets the owner prune an object only if no other Bundle may be about to take it.
// Of several, it names the first by name, so that status does not change from one sync to the next.
func mayPrune(c Case, table Table, backlog *assignment.Backlog) Verdict {
	verdict := Verdict{Outcome: Free}
	hold := func(outcome Outcome, next manifest.Owner, provisional bool) {
		firstByName := outcome == verdict.Outcome && next.Compare(verdict.For) < 0
		better := verdict.Outcome == Free || outcome < verdict.Outcome || firstByName
		if better && next != c.Owner && mayReceive(next, c.Owner) {
			verdict = Verdict{Outcome: outcome, For: next, Provisional: provisional}
		}
	}
	for next, row := range table.Rows(c.Object) {
		if row.takes(c.Object) {
			hold(Reserved, next, false)
		} else if row.Placed && row.mayGenerate(c) {
			hold(UnknownChart, next, false)
		}
	}
	if verdict.Outcome == Free {
		// It is not known yet which members these will be placed on, so any could come to this one.
		for next, wanted := range backlog.Undecided {
			row := Row{Wanted: wanted, Failing: backlog.Stopped.Has(next)}
			if wanted.Lists(c.Object) {
				hold(Reserved, next, true)
			} else if row.mayGenerate(c) {
				hold(UnknownChart, next, true)
			}
		}
	}
	// A withdrawal does not depend on any revision or commit.
	own, _ := table.Row(c.Owner)
	if verdict.Outcome != Free || own.Remove {
		return verdict
	}
	if verdict = awaitOwner(c, own, backlog); verdict.Outcome != Free {
		return verdict
	}
	return awaitCommit(c, table, backlog)
}

// awaitOwner keeps an object for a later revision of its owner. A gate can keep a member on the revision that gave
// the object to another Bundle, while a later one moves it back. Neither Bundle then has it in that member.
func awaitOwner(c Case, own Row, backlog *assignment.Backlog) Verdict {
	beingRendered := own.AwaitsLatest && own.Wanted.HasGenerators() && !own.Failing
	beingDecided := backlog.Undecided[c.Owner].HasGenerators() && !backlog.Stopped.Has(c.Owner)
	switch {
	case own.AwaitsLatest && own.Wanted.Names(c.Object):
		return Verdict{Outcome: WantedAgain, For: c.Owner}
	case beingRendered || beingDecided:
		return Verdict{Outcome: UnknownChart, For: c.Owner, Provisional: beingDecided}
	}
	return Verdict{Outcome: Free}
}

// awaitCommit keeps an object for the Bundles that have not resolved its owner's commit, and could own it.
func awaitCommit(c Case, table Table, backlog *assignment.Backlog) Verdict {
	var awaited []manifest.Owner
	for _, next := range backlog.AwaitedBy(c.Owner) {
		row, assigned := table.Row(next)
		if assigned && row.Placed && next != c.Owner && mayReceive(next, c.Owner) {
			awaited = append(awaited, next)
		}
	}
	if len(awaited) == 0 {
		return Verdict{Outcome: Free}
	}
	slices.SortFunc(awaited, manifest.Owner.Compare)
	var names []string
	for _, next := range slices.Compact(awaited) {
		names = append(names, next.String())
	}
	return Verdict{Outcome: UnknownCommit, For: awaited[0], Awaited: message.Some(names), Provisional: true}
}

// mayGenerate reports whether generators that have not run could want an object. If they are about to run, it is
// worth waiting for any object. If they fail, the wait has no end, and so the hand-over must be plausible.
func (r Row) mayGenerate(c Case) bool {
	id := c.Object
	switch {
	case !r.Wanted.HasGenerators():
		return false
	case !r.Failing:
		return true
	case id.GroupKind() == manifest.Namespace && slices.Contains(r.Wanted.Namespaces, id.Name):
		return true
	case id.Namespace != "" && slices.Contains(r.Wanted.Namespaces, id.Namespace):
		return true
	}
	return slices.ContainsFunc(r.Had, func(had manifest.ID) bool {
		// A chart that has a Role in a tenant's namespace is no reason to keep all that the tenant has there.
		beside := id.Namespace != "" && had.Namespace == id.Namespace && !c.Owner.Namespaced()
		return beside || had.Becomes(id)
	})
}

// keeps reports whether a Bundle holds on to an object that is marked as its own.
func (r Row) keeps(id manifest.ID) bool {
	switch {
	case r.Halted:
		return true
	case r.Remove:
		return false
	case r.Delivered == nil || r.Wanted.HasGenerators():
		// It is not known yet what the Bundle has or wants.
		return true
	}
	return r.Wanted.Names(id) || r.Delivered.Lists(id)
}

// takes reports whether a Bundle will apply an object, now or once a rollout reaches the member.
func (r Row) takes(id manifest.ID) bool {
	switch {
	case r.Remove || !r.Wanted.Lists(id):
		return false
	case r.Placed && (r.Delivered == nil || r.Wanted.Names(id)):
		return true
	}
	// A member whose withdrawal waits gets no later revision, but still gets the one that it has.
	return r.Delivered != nil && r.Delivered.Lists(id)
}

// mayReceive reports whether one Bundle may take over what another dropped.
// A tenant stays in its namespace, and gets nothing that a ClusterBundle made.
func mayReceive(next, owner manifest.Owner) bool {
	return !next.Namespaced() || next.Namespace == owner.Namespace
}
