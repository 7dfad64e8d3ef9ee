package apply

import (
	"time"

	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// lossRecheck is how often a lost record is looked for while it may not be put back.
const lossRecheck = time.Minute

// remarks returns what the charts have to say, which keeps nothing from being Ready, and a finding for a record
// that is lost and could not be put back. Neither keeps the Bundle from running.
func (l *ledger) remarks() (findings []finding) {
	for _, c := range l.Charts {
		if c.Remark.Reason != "" {
			findings = append(findings, finding{outcome: outcome{
				state: v1alpha1.StateReady, reason: c.Remark.Reason,
				message: "chart " + c.Name + ": " + c.Remark.Message,
			}})
		}
	}
	if loss := l.Record.Loss(); loss != "" {
		why := drifted(v1alpha1.ReasonFieldsChanged, "the Bundle's record "+string(loss)+
			". It is put back once Flotilla may write, unless the hub restarts first")
		why.retryAt = l.now().Add(lossRecheck)
		findings = append(findings, finding{prepare.RecordID(l.cluster, l.Owner), why})
	}
	return findings
}
