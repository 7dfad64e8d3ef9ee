package apply

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A Job with a TTL removes itself, so its absence does not mean that it is to be created.
// The member keeps no trace of it, and therefore the Bundle's status remembers that it ran.

func jobHash(want *manifest.Object) string {
	sum := sha256.Sum256([]byte(want.ID.Namespace + "\x00" + want.Hash))
	return hex.EncodeToString(sum[:6])
}

// job returns the record of a self-removing Job that the member has had with this very manifest.
func (s *syncer) job(t *task) (v1alpha1.JobRecord, bool) {
	if !t.want.Expires {
		return v1alpha1.JobRecord{}, false
	}
	hash, cluster := jobHash(t.want), fmt.Sprintf("%.3x", sha256.Sum256([]byte(s.cluster.ID())))
	if t.memory != nil && t.memory.hash == t.want.Hash {
		return v1alpha1.JobRecord{Hash: hash, Cluster: cluster, Failed: t.memory.examined.verdict.State == health.Failed}, true
	}
	if i := slices.IndexFunc(s.Jobs, func(job v1alpha1.JobRecord) bool { return job.Hash == hash && cmp.Or(job.Cluster, cluster) == cluster }); i >= 0 {
		return v1alpha1.JobRecord{Hash: hash, Cluster: cluster, Failed: s.Jobs[i].Failed}, true
	}
	return v1alpha1.JobRecord{}, false
}

func (s *syncer) jobs() []v1alpha1.JobRecord {
	var jobs []v1alpha1.JobRecord
	for _, t := range s.tasks {
		if job, had := s.job(t); had {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func outcomeOfExpired(job v1alpha1.JobRecord) outcome {
	if job.Failed {
		return outcomeOf(health.Verdict{State: health.Failed, Message: "the Job failed and removed itself; change its manifest to run it again"})
	}
	return outcome{}
}
