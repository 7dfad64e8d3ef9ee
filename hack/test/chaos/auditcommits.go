package chaos

// commitAudit has the rule that an object from Git is deleted only if some commit of this round was without it.
// So a flaw, a move, a rewritten history and an outage delete nothing.
type commitAudit struct {
	// committed has the objects of the last commit.
	committed map[key]entry
	// dropped has the objects that some commit lacked.
	dropped map[key]bool
}

func newCommitAudit() commitAudit { return commitAudit{dropped: map[key]bool{}} }

// push takes note that the branch is about to get a commit.
func (a *audit) push(c *commit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for k := range a.committed {
		if _, stays := c.entries[k]; !stays {
			a.dropped[k] = true
		}
	}
	a.committed = c.entries
}
