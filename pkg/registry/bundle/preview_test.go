package bundle

import (
	"context"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAPreviewThatFindsNoRoomIsToldToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &preview{bundles: &resource{kind: v1alpha1.KindBundle}, slots: make(chan struct{}, 1)}
		p.slots <- struct{}{}
		_, err := p.Create(t.Context(), "b", &v1alpha1.Bundle{}, func(context.Context, runtime.Object) error { return nil }, &metav1.CreateOptions{})
		if !apierrors.IsTooManyRequests(err) {
			t.Errorf("got %v, want 429", err)
		}
	})
}
