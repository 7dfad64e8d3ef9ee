package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxTermsBytes bounds status.terms.
const maxTermsBytes = 256 << 10

var errTooManyTerms = &Problem{v1alpha1.ReasonStatusTooLarge, fmt.Sprintf(
	"the settings and host values that gated members have would take more than %d KiB of status; "+
		"approve all members that wait, use fewer host objects, or split the Bundle", maxTermsBytes>>10)}

// defaultSettings are those of a member that has been let have no others.
var defaultSettings = v1alpha1.Settings{
	Adoption: v1alpha1.AdoptionNever, Drift: v1alpha1.DriftPolicy{Mode: v1alpha1.DriftCorrect},
}

// SettingsOf returns the settings that a Bundle asks for.
func SettingsOf(bundle *v1alpha1.Bundle) *v1alpha1.Settings {
	return &v1alpha1.Settings{
		Adoption: bundle.Spec.Adoption, Drift: bundle.Spec.Drift, MaxPrunes: bundle.Spec.MaxPrunes,
		SkipDeleteHooks: bundle.Annotations[v1alpha1.AnnotationSkipDeleteHooks] == "true",
	}
}

// TermsOf returns the terms of a member's entry in a status, together with their base, or nil.
func TermsOf(status *v1alpha1.BundleStatus, entry *v1alpha1.ClusterStatus) *v1alpha1.Terms {
	numbered := func(number int32) *v1alpha1.Terms {
		if number < 1 || int(number) > len(status.Terms) {
			return nil
		}
		return &status.Terms[number-1]
	}
	own := numbered(entry.Terms)
	if own == nil || own.Base == 0 {
		return own
	}
	base := numbered(own.Base)
	if base == nil {
		return nil
	}
	whole := *base
	whole.HostValues = slices.Concat(base.HostValues, own.HostValues)
	return &whole
}

func sameSettings(a, b *v1alpha1.Settings) bool { return a == b || equality.Semantic.DeepEqual(a, b) }

// offer has what is the same in the offers to all members. Each part is worked out when it is first needed.
type offer struct {
	settings            *v1alpha1.Settings
	placement, replicas string
	standingIn          *bool
}

func (d *decision) settings() *v1alpha1.Settings {
	if d.offer.settings == nil {
		d.offer.settings = SettingsOf(d.Bundle)
	}
	return d.offer.settings
}

// placementDigest stands for all by which an author chooses members.
func (d *decision) placementDigest() string {
	if d.offer.placement == "" {
		d.offer.placement = digestOf(struct {
			Placement v1alpha1.Placement
			Labels    map[string]string `json:",omitempty"`
		}{d.spec.Placement, d.NamespaceLabels})
	}
	return d.offer.placement
}

// replicasDigest stands for all by which an author divides replicas. It is empty if none are divided.
func (d *decision) replicasDigest() string {
	if d.offer.replicas == "" && len(d.spec.Replicas) > 0 {
		d.offer.replicas = digestOf(struct {
			Placement string
			Rules     []v1alpha1.ReplicaRule
		}{d.placementDigest(), d.spec.Replicas})
	}
	return d.offer.replicas
}

// standingIn reports whether shares are moving for a failover or for maintenance, or back after one.
func (d *decision) standingIn() bool {
	if d.offer.standingIn == nil {
		d.offer.standingIn = new(slices.ContainsFunc(d.members, func(m *memberPlan) bool {
			failedOver := m.Placement == v1alpha1.PlacementFailedOver || m.was.Placement == v1alpha1.PlacementFailedOver
			return failedOver || m.Member.Maintenance || m.was.Maintenance != ""
		}))
	}
	return *d.offer.standingIn
}

// digestOf is long enough that an author cannot find two values with the same one.
// It goes by JSON, in which a field that a later release adds is left out while it is unset.
func digestOf[T any](value T) string {
	text, _ := json.Marshal(value) // It holds only types of the API.
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// termsHad returns the terms of a member with a gate, as they are before this decision.
func (d *decision) termsHad(m *memberPlan) v1alpha1.Terms {
	if m.entry.Revision == 0 {
		return v1alpha1.Terms{Settings: &defaultSettings}
	}
	var terms v1alpha1.Terms
	if stored := TermsOf(d.stored, m.was); stored != nil {
		terms = *stored
	}
	// The member's gate is new, or the Bundle is back from a backup. What the member has counts as let in.
	isNewGate := m.was.Terms == 0 && !m.was.MayBeAhead
	if terms.Settings == nil && (isNewGate && d.hadPresentOffer(m) || d.wasFoundAlike(m)) {
		terms.Settings = d.settings()
		terms.HostValues = digestsOf(d.revisionIn(m, m.entry.Revision).Host)
	}
	// A drain or a failover that began before the gate did is to finish, although its member is no longer placed.
	isMoving := m.was.Placement == v1alpha1.PlacementDraining || m.was.Placement == v1alpha1.PlacementFailedOver
	if isNewGate && isMoving && d.storedIsDecided && !d.spec.Suspend && !d.deleting() {
		terms.Placement = d.placementDigest()
	}
	return terms
}

// hadPresentOffer reports whether a member was given the settings and host values that the Bundle has now.
func (d *decision) hadPresentOffer(m *memberPlan) bool {
	last := m.last.Assignment
	if last == nil {
		return d.storedIsDecided && !d.spec.Suspend
	}
	return last.Halt == "" && d.isPresentOffer(m, last)
}

func (d *decision) isPresentOffer(m *memberPlan, a *assignment.Assignment) bool {
	given := v1alpha1.Settings{
		Adoption: a.Adoption, MaxPrunes: a.MaxPrunes, SkipDeleteHooks: a.SkipDeleteHooks,
		// The digest of the template covers the ignored fields.
		Drift: v1alpha1.DriftPolicy{Mode: a.Drift, Undeclared: a.Undeclared, Ignore: d.spec.Drift.Ignore},
	}
	sameTemplate := a.TemplateDigest == d.revisionIn(m, m.entry.Revision).Template.Digest()
	return sameTemplate && !a.Remove && sameSettings(&given, d.settings())
}

// wasExamined reports whether a member has been compared with the Bundle as it is now.
func (d *decision) wasExamined(m *memberPlan) bool {
	last := m.last.Assignment
	if last == nil || m.last.Result == nil || !d.isPresentOffer(m, last) {
		return false
	}
	// Only a sync that began after the search has seen the objects of every kind.
	return !m.was.MayBeAhead || last.Search != 0
}

// wasFoundAlike reports whether that comparison has found nothing to write.
func (d *decision) wasFoundAlike(m *memberPlan) bool {
	return d.wasExamined(m) && m.last.Result.Exact && m.last.Result.State != v1alpha1.StateDrifted
}

// termsTable collects the entries of status.terms, each once.
type termsTable struct {
	entries []v1alpha1.Terms
	numbers map[string]int32
	bytes   int
}

// add returns the number of an entry.
func (t *termsTable) add(terms v1alpha1.Terms) (int32, error) {
	encoded, err := terms.Marshal()
	if err != nil {
		return 0, err
	}
	if t.numbers[string(encoded)] == 0 {
		t.entries = append(t.entries, terms)
		t.numbers[string(encoded)] = int32(len(t.entries))
		t.bytes += len(encoded)
	}
	return t.numbers[string(encoded)], nil
}

// addSplit returns the number for a member's terms. Its own host values get an entry apart, so that all the rest is
// still stored once however many members there are.
func (t *termsTable) addSplit(terms v1alpha1.Terms) (int32, error) {
	var shared, own []v1alpha1.HostDigests
	for _, digests := range terms.HostValues {
		if isOwn(digests) {
			own = append(own, digests)
		} else {
			shared = append(shared, digests)
		}
	}
	terms.HostValues = shared
	base, err := t.add(terms)
	if err != nil || len(own) == 0 {
		return base, err
	}
	return t.add(v1alpha1.Terms{Base: base, HostValues: own})
}

// storeTerms puts the terms of all members in status.
func (d *decision) storeTerms() error {
	status := &d.plan.Status
	table := termsTable{numbers: map[string]int32{}}
	for _, m := range d.members {
		if m.gate == nil {
			continue
		}
		number, err := table.addSplit(m.gate.terms)
		if err != nil {
			return fmt.Errorf("encoding the terms of %s: %w", m.Member.Name, err)
		}
		m.entry.Terms = number
		status.Terms = table.entries
		m.newTerms = !sameTerms(TermsOf(d.stored, m.was), *TermsOf(status, &m.entry))
		d.plan.StoreFirst = d.plan.StoreFirst || m.newTerms || m.Placement != m.was.Placement
	}
	storedBytes := 0
	for i := range d.stored.Terms {
		storedBytes += d.stored.Terms[i].Size()
	}
	if table.bytes > max(maxTermsBytes, storedBytes) {
		return errTooManyTerms
	}
	return nil
}

// sameTerms leaves out the generation, which changes nothing in a member. stored may be nil.
func sameTerms(stored *v1alpha1.Terms, terms v1alpha1.Terms) bool {
	if stored == nil {
		return false
	}
	terms.Generation = stored.Generation
	return equality.Semantic.DeepEqual(*stored, terms)
}

// withTerms returns the common part of an assignment as a member with a gate is to have it.
func (d *decision) withTerms(common *assignment.Bundle, g *gate) *assignment.Bundle {
	settings := g.terms.Settings
	if settings == nil || g.held == nil && sameSettings(settings, d.settings()) {
		return common
	}
	own := *common
	own.SetSettings(settings)
	own.Held = g.held
	if !equality.Semantic.DeepEqual(settings.Drift.Ignore, d.spec.Drift.Ignore) {
		own.Ignore = &assignment.Ignore{Rules: settings.Drift.Ignore}
	}
	return &own
}
