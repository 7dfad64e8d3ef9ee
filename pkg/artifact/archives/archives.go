// Package archives keeps the archives of charts in the hub, as ChartParts, once for each digest.
package archives

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrMissing is the error for an archive that the hub does not have whole.
var ErrMissing = errors.New("the hub does not have the archive")

// Read returns the archive that has a digest and a size, and never any other.
func Read(ctx context.Context, parts federation.ChartPartInterface, digest string, size int64) ([]byte, error) {
	var archive []byte
	for i := 0; int64(i)*chart.PartBytes < size; i++ {
		part, err := parts.Get(ctx, chart.PartName(digest, i), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, ErrMissing
		}
		if err != nil {
			return nil, err
		}
		archive = append(archive, part.Data...)
	}
	if chart.Digest(archive) != digest {
		return nil, ErrMissing
	}
	return archive, nil
}

// Write stores an archive. It replaces parts that are there and are damaged.
func Write(ctx context.Context, parts federation.ChartPartInterface, archive []byte) error {
	digest := chart.Digest(archive)
	for i, data := range slices.Collect(slices.Chunk(archive, chart.PartBytes)) {
		err := writePart(ctx, parts, chart.PartName(digest, i), data)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("storing the archive: %w", err)
		}
	}
	return nil
}

// writePart creates a part, unless the hub has it intact. It first deletes one that is damaged.
func writePart(ctx context.Context, parts federation.ChartPartInterface, name string, data []byte) error {
	stored, err := parts.Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil {
		if bytes.Equal(stored.Data, data) {
			return nil
		}
		if err := parts.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	part := &v1alpha1.ChartPart{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err = parts.Create(ctx, part, metav1.CreateOptions{})
	return err
}

// Delete removes all parts of an archive.
func Delete(ctx context.Context, parts federation.ChartPartInterface, digest string) error {
	for i := range chart.MaxPacked / chart.PartBytes {
		err := parts.Delete(ctx, chart.PartName(digest, i), metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting the archive %s: %w", digest, err)
		}
	}
	return nil
}
