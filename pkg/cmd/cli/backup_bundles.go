package cli

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (r *backupRun) backUpBundles(ctx context.Context, backup *archive.Backup) error {
	// A revision is stored before a status names it, so reading the Bundles first finds all that they name.
	bundles, err := r.hub.AllBundles(ctx)
	if err != nil {
		return err
	}
	revisions, err := r.hub.AllRevisions(ctx)
	if err != nil {
		return err
	}
	// A damaged revision does not say whose it is, so it is listed under the empty UID.
	for _, revision := range revisions[""] {
		if damage.Is(revision) {
			r.lack("left out the revision %s, which is damaged", klog.KObj(revision))
		}
	}
	for _, b := range bundles {
		if b.DeletionTimestamp != nil {
			r.warn("left out %s, which is being deleted", hub.RefTo(b))
			continue
		}
		saved := archive.Bundle{
			Metadata: archive.MetadataOf(b.ObjectMeta), ManagedFields: b.ManagedFields, Spec: b.Spec, Status: b.Status,
		}
		for _, revision := range revisions[string(b.UID)] {
			// A later revision belongs to an edit that was made after the Bundle was read.
			if revision.Revision <= b.Status.Revision {
				saved.Revisions = append(saved.Revisions, archive.Revision{
					Number: revision.Revision, Content: revision.Content, Artifacts: revision.Artifacts,
					Author: revision.Author, ChangeCause: revision.ChangeCause, Commits: revision.Commits,
					Status: revision.Status,
				})
			}
		}
		if isMasked(b, saved.Revisions) {
			err := fmt.Errorf("the secrets in %s are hidden from you, so a backup could not restore it", hub.RefTo(b))
			return advise(err, "Take the backup as somebody who has the role flotilla:backup.")
		}
		backup.Bundles = append(backup.Bundles, saved)
	}
	return nil
}

// isMasked reports whether the server has put its marker in place of any secret of a Bundle or its revisions.
func isMasked(b *v1alpha1.Bundle, revisions []archive.Revision) bool {
	holdsMarker := func(revision archive.Revision) bool { return masking.Holds(&revision.Content) }
	return masking.FindInBundle(b) != nil || slices.ContainsFunc(revisions, holdsMarker)
}

// backUpNamespaces saves the name and labels of each namespace that has a saved Bundle.
func (r *backupRun) backUpNamespaces(ctx context.Context, backup *archive.Backup) error {
	saved := map[string]bool{}
	for _, b := range backup.Bundles {
		name := b.Metadata.Namespace
		if name == "" || saved[name] {
			continue
		}
		saved[name] = true
		namespace, err := r.hub.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			backup.Namespaces = append(backup.Namespaces, archive.Metadata{Name: name})
		case err != nil:
			return err
		default:
			backup.Namespaces = append(backup.Namespaces, archive.Metadata{Name: name, Labels: namespace.Labels})
		}
	}
	return nil
}
