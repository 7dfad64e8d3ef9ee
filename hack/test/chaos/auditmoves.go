package chaos

// This file has the rule that work leaves its old place only once it runs in the new one.
// A restore is excused, because it rightly takes the work back to where the backup had it.

// checkDeparture judges the deletion of a workload that has one copy.
func (a *audit) checkDeparture(w write) {
	if w.key == homing && a.restored {
		return
	}
	a.tally["moves of "+w.name]++
	for p, other := range a.now {
		if p.key == w.key && p.member != w.member && a.hasRun[other.uid] {
			return
		}
	}
	a.report("%s was deleted before it ran in another member", w.place)
}

// checkScaleDown judges a write that takes replicas from the app that never fails over.
func (a *audit) checkScaleDown(w write) {
	if w.key != overflow || w.replicas >= a.now[w.place].replicas || a.restored {
		return
	}
	a.tally["moves of "+w.name]++
	running := w.replicas
	for p, other := range a.now {
		if p.key == overflow && p.member != w.member {
			running += min(other.replicas, other.available)
		}
	}
	if running < overflowReplicas {
		a.report("%s was scaled down before its replicas ran elsewhere, which left %d", w.place, running)
	}
}
