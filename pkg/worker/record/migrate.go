package record

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file reads what has run from where earlier releases kept it.

// format1 has the fields of a record in that format which have moved into the ledger.
type format1 struct {
	// Succeeded has the digests of OnceKey.
	Succeeded []string `json:"succeeded"`
	// Unfinished are the released Jobs.
	Unfinished []struct {
		UID  string `json:"uid"`
		Hash string `json:"hash"`
	} `json:"unfinished"`
	Charts map[string]struct {
		Passed  int `json:"passed"`
		Failure *struct {
			Hash    string `json:"hash"`
			Message string `json:"message"`
		} `json:"failure"`
	} `json:"charts"`
}

// migrateFormat1 fills the ledger of a record that was decoded from text in format 1.
// The member gets the new format with the record's next change.
func (r *Record) migrateFormat1(text []byte) error {
	var old format1
	if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	r.Format = format
	for _, digest := range old.Succeeded {
		r.Ledger = append(r.Ledger, Run{Key: RunKey(oncePrefix + digest), State: Succeeded})
	}
	for _, job := range old.Unfinished {
		r.Ledger = append(r.Ledger, Run{Key: ReleasedKey(job.UID), State: Started, Hash: job.Hash})
	}
	for _, name := range slices.Sorted(maps.Keys(old.Charts)) {
		hooks := old.Charts[name]
		state := r.Charts[name]
		// The bound keeps a damaged count from filling the memory.
		r.Ledger.NoteHooksPassed(name, state, min(hooks.Passed, maxOnce))
		if failure := hooks.Failure; failure != nil {
			key := FailedHookKey(name, state)
			r.Ledger.Note(Run{Key: key, State: Failed, Hash: failure.Hash, Message: failure.Message})
		}
	}
	return nil
}

// FromStatus returns the entries for status.clusters[].jobs, the only place where the first two releases kept
// Jobs with a TTL. It leaves out those that ran before the member was replaced by another cluster.
// The first release did not say in which cluster a Job ran, and its entries count for any.
func FromStatus(jobs []v1alpha1.JobRecord, clusterID string) Ledger {
	var ledger Ledger
	for _, job := range jobs {
		if job.Cluster != "" && job.Cluster != clusterDigest(clusterID) {
			continue
		}
		run := Run{Key: RunKey(expiringPrefix + job.Hash), State: Started}
		if job.Failed {
			run.State = Failed
		}
		ledger = append(ledger, run)
	}
	return ledger
}
