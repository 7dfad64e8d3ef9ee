package apply

import (
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOwnership(t *testing.T) {
	const always = v1alpha1.AdoptionAlways
	tenant, sibling, admin := manifest.Owner{Namespace: "shop", Name: "a"}, manifest.Owner{Namespace: "shop", Name: "b"}, manifest.Owner{Name: "c"}
	ourHash, theirHash := manifest.HashPrefix("hub")+"1", manifest.HashPrefix("other")+"1"
	of := func(owner manifest.Owner) member.Metadata {
		return member.Metadata{Applied: true, Hub: "hub", Owner: owner, Hash: ourHash}
	}
	for _, c := range []struct {
		name    string
		as      claimant
		live    member.Metadata
		verdict handover.Outcome
		want    ownership
		says    string
	}{
		{name: "marked and applied", as: claimant{owner: tenant}, live: of(tenant), want: ownershipOurs},
		{name: "copied marks", as: claimant{owner: tenant}, live: member.Metadata{Hub: "hub", Owner: tenant, Hash: ourHash}, says: "spec.adoption"},
		{name: "label removed", as: claimant{owner: tenant}, live: member.Metadata{Applied: true, Owner: tenant, Hash: ourHash}, want: ownershipOurs},
		{name: "owner altered", as: claimant{owner: tenant, hash: ourHash}, live: of(sibling), want: ownershipOurs},
		{name: "marks erased from a known object", as: claimant{owner: tenant, uid: "uid"}, want: ownershipOurs},
		{name: "marks erased from an unknown one", as: claimant{owner: tenant, uid: "earlier"}, says: "spec.adoption"},
		{name: "released", as: claimant{owner: tenant}, live: member.Metadata{Applied: true}, says: "spec.adoption"},
		{name: "adoptable", as: claimant{owner: tenant, adoption: always}, want: ownershipAdoptable},
		{name: "adoptable if identical", as: claimant{owner: tenant, adoption: v1alpha1.AdoptionIfIdentical}, want: ownershipAdoptableIfIdentical},
		{name: "a controller's", as: claimant{owner: admin, adoption: always}, live: member.Metadata{Controller: "Certificate tls"}, says: "Certificate tls"},
		{name: "another hub's, though once ours", as: claimant{owner: tenant, adoption: always, uid: "uid"},
			live: member.Metadata{Applied: true, Hub: "other", Owner: tenant, Hash: theirHash}, says: "another hub, other"},
		{name: "another hub's with no label", as: claimant{owner: tenant, adoption: always}, live: member.Metadata{Applied: true, Owner: tenant, Hash: theirHash}, says: "another hub"},
		{name: "still listed by its Bundle", as: claimant{owner: tenant, adoption: always}, live: of(sibling), verdict: handover.Reserved, says: "Bundle/shop/b"},
		{name: "handed over, though once ours", as: claimant{owner: tenant, uid: "uid"}, live: of(sibling), verdict: handover.Reserved, says: "Bundle/shop/b"},
		{name: "dropped by its Bundle", as: claimant{owner: tenant}, live: of(sibling), verdict: handover.Free, want: ownershipHandedOver},
		{name: "of a lost Bundle", as: claimant{owner: admin, adoption: always}, live: of(sibling), verdict: handover.UnknownOwner, says: "does not have"},
		{name: "not decided yet", as: claimant{owner: admin, adoption: always}, live: of(sibling), verdict: handover.Wait, says: "not known whether"},
		{name: "reserved for a ClusterBundle", as: claimant{owner: tenant, adoption: always}, live: of(admin), verdict: handover.Reserved, says: "ClusterBundle/c"},
		{name: "a tenant's, to a ClusterBundle", as: claimant{owner: admin}, live: of(tenant), verdict: handover.Reserved, says: "Bundle/shop/a"},
		{name: "a tenant's, overruled", as: claimant{owner: admin, adoption: always}, live: of(tenant), verdict: handover.Reserved, want: ownershipHandedOver},
		{name: "a namespace that the hub created", as: claimant{owner: admin}, live: member.Metadata{ID: manifest.ID{Kind: "Namespace"}, CreatedBy: "hub"}, want: ownershipHandedOver},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.as.hub = "hub"
			got, conflict := c.as.ownership(&member.Object{Metadata: &c.live, UID: "uid"}, func(manifest.Owner, manifest.ID) handover.Verdict {
				return handover.Verdict{Outcome: c.verdict}
			})
			if got != c.want || !strings.Contains(conflict.message, c.says) {
				t.Errorf("got ownership %d and %q, want %d and %q", got, conflict.message, c.want, c.says)
			}
		})
	}
}

func TestProtected(t *testing.T) {
	for _, c := range []struct {
		kind, prune   string
		adopted, want bool
	}{
		{kind: "ConfigMap"},
		{kind: "ConfigMap", adopted: true, want: true},
		{kind: "ConfigMap", adopted: true, prune: "true"},
		{kind: "ConfigMap", prune: "false", want: true},
		{kind: "ConfigMap", prune: "False", want: true},
		{kind: "PersistentVolume", want: true},
		{kind: "Namespace", prune: "true"},
	} {
		if got := protected(manifest.ID{Kind: c.kind}, c.prune, c.adopted); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRepairsBackOffInAFightAndNotAfterIt(t *testing.T) {
	var m objectMemory
	now := time.Unix(1e9, 0)
	for range freeRepairs {
		if m.nextRepair().After(now) {
			t.Fatalf("repair %d has to wait", m.repairs.count+1)
		}
		m.countRepair(now)
	}
	for want := firstRepairDelay; want < 4*lastRepairDelay; want *= 2 {
		if got := m.nextRepair().Sub(now); got != min(want, lastRepairDelay) {
			t.Fatalf("waits %s, want %s", got, min(want, lastRepairDelay))
		}
		now = m.nextRepair()
		m.countRepair(now)
	}
	if m.countRepair(now.Add(time.Hour)); !m.nextRepair().IsZero() {
		t.Error("an hour of peace does not end the fight")
	}
}

func TestTheWorstFindingTellsWhetherAMemberIsApplied(t *testing.T) {
	report := summarize([]finding{
		{manifest.ID{Kind: "Job", Name: "a"}, outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonUnhealthy}},
		{manifest.ID{Kind: "Widget", Name: "b"}, pending(v1alpha1.ReasonKindNotServed, strings.Repeat("é", 1000))},
	})
	if assignment.Applied(report.State, report.Reason) || len(report.Message) > 2*message.MaxLength || !strings.HasSuffix(report.Message, "(and 1 more)") {
		t.Errorf("got %+v", report)
	}
}

// Status keeps this digest. If it changed, an upgrade would run every finished Job again.
func TestTheDigestOfAJobIsStable(t *testing.T) {
	if got, want := jobHash(&manifest.Object{ID: manifest.ID{Namespace: "shop"}, Hash: "0123456789abcdef"}), "3a335ed88eae"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Members keep this mark, so every later release must know it.
func TestTheMarkOfAReleasedObjectIsStable(t *testing.T) {
	if got := releaseMark("hub", manifest.Owner{Namespace: "shop", Name: "web"}, "1234"); got != "hub,Bundle/shop/web,1234" {
		t.Errorf("got %q", got)
	}
}
