package chaos

import "maps"

// This file has the rules that a Bundle's record upholds: no Job or hook runs twice, and no password changes.
// They hold even when the record is lost, until somebody approves going on without it.

type recordAudit struct {
	// succeeded has the UID of the Job that has succeeded with each version.
	succeeded map[version]string
	// forgiven has the UIDs of the Jobs whose success does not count.
	forgiven  map[string]bool
	passwords map[string]string
}

func newRecordAudit() recordAudit {
	return recordAudit{succeeded: map[version]string{}, forgiven: map[string]bool{}, passwords: map[string]string{}}
}

func (a *audit) checkJob(w write) {
	if w.kind != job {
		return
	}
	v := version{w.place, w.value}
	first := a.succeeded[v]
	switch {
	case first != "" && first != w.uid:
		a.report("%s: %s ran again after it had succeeded", w.place, w.value)
	case w.ready && !a.forgiven[w.uid]:
		a.succeeded[v] = w.uid
	}
}

func (a *audit) checkPassword(w write) {
	if w.key != password {
		return
	}
	first, drawn := a.passwords[w.member]
	if !drawn {
		a.passwords[w.member] = w.secret
	} else if first != w.secret {
		a.report("%s has changed", w.place)
	}
}

// approveLoss takes note that an app is about to be let go on without its record.
// What can still be read off its objects must hold all the same.
func (a *audit) approveLoss(d delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	runs := place{d.member, migration}
	if d.app == chartApp {
		// A chart goes on with an upgrade, so its hook runs even if it is still there.
		runs.key = hook
		a.forgiven[a.now[runs].uid] = true
		if _, exists := a.now[place{d.member, password}]; !exists {
			delete(a.passwords, d.member)
		}
	}
	maps.DeleteFunc(a.succeeded, func(v version, uid string) bool {
		return v.place == runs && (uid != a.now[runs].uid || a.forgiven[uid])
	})
}
