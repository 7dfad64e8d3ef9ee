package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// HostReference is what one reference of a revision yields in the host now.
type HostReference struct {
	// Key is the same for the same reference in any revision.
	Key string
	// Chart is set for an entry of valuesFrom.
	Chart string
	// Selects has a kind and a namespace if the reference stands for all that selectors find there.
	Selects manifest.ID
	Values  []HostValue
}

// ownMark begins the key of a reference that may yield something else for each member.
const ownMark = "~"

// OwnKey returns the key for such a reference.
func OwnKey(key string) string { return ownMark + key }

func isOwn(digests v1alpha1.HostDigests) bool { return strings.HasPrefix(digests.Reference, ownMark) }

// HostValue is an object of fromHost, or a text of valuesFrom.
type HostValue struct {
	// Object is unset for a text.
	Object manifest.ID
	// Digest is keyed. It leaves out what passes every gate, such as a valid certificate.
	Digest string
}

// digestsOf returns what terms keep of some references.
func digestsOf(references []HostReference) []v1alpha1.HostDigests {
	var all []v1alpha1.HostDigests
	for _, reference := range references {
		digests := make([]string, len(reference.Values))
		for i, value := range reference.Values {
			digests[i] = value.Digest
		}
		slices.Sort(digests)
		if find(all, reference.Key) == nil {
			all = append(all, v1alpha1.HostDigests{Reference: reference.Key, Digests: digests})
		}
	}
	return all
}

func find(all []v1alpha1.HostDigests, key string) *v1alpha1.HostDigests {
	i := slices.IndexFunc(all, func(known v1alpha1.HostDigests) bool { return known.Reference == key })
	if i < 0 {
		return nil
	}
	return &all[i]
}

// findSharedOrOwn also finds a reference that has become a member's own since it was let in, or has ceased to be.
func findSharedOrOwn(all []v1alpha1.HostDigests, key string) *v1alpha1.HostDigests {
	shared := strings.TrimPrefix(key, ownMark)
	return cmp.Or(find(all, key), find(all, shared), find(all, OwnKey(shared)))
}

// hostDigests returns the host values of a member's terms, once those of its revision have been let in.
func (d *decision) hostDigests(m *memberPlan) []v1alpha1.HostDigests {
	had := m.gate.terms.HostValues
	revision := d.revisionIn(m, m.entry.Revision)
	if revision.Template == nil {
		// What the revision takes from the host cannot be told now.
		return had
	}
	all := digestsOf(revision.Host)
	if m.entry.ReturnRevision == 0 {
		return all
	}
	// An automatic rollback needs what only the earlier revision refers to.
	for _, reference := range d.revisionIn(m, m.entry.ReturnRevision).Host {
		if earlier := find(had, reference.Key); earlier != nil && find(all, reference.Key) == nil {
			all = append(all, *earlier)
		}
	}
	return all
}

// heldOf returns what depends on host values that have not been let in, or nil if nothing does.
func heldOf(references []HostReference, letIn []v1alpha1.HostDigests) *assignment.Held {
	if len(references) == 0 {
		return nil
	}
	known, present := sets.New[string](), sets.New[string]()
	for _, reference := range letIn {
		known.Insert(reference.Digests...)
	}
	var held assignment.Held
	for _, reference := range references {
		for _, value := range reference.Values {
			present.Insert(value.Digest)
			switch {
			case known.Has(value.Digest):
			case reference.Chart == "":
				held.Objects = append(held.Objects, value.Object)
			case !slices.Contains(held.Charts, reference.Chart):
				held.Charts = append(held.Charts, reference.Chart)
			}
		}
	}
	for _, reference := range references {
		had := findSharedOrOwn(letIn, reference.Key)
		if reference.Selects.Kind != "" && had != nil && !present.HasAll(had.Digests...) {
			held.Selected = append(held.Selected, reference.Selects)
		}
	}
	if len(held.Objects)+len(held.Charts)+len(held.Selected) == 0 {
		return nil
	}
	slices.SortFunc(held.Objects, manifest.ID.Compare)
	return &held
}
