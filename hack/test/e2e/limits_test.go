package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// It is serial, because under other tests' load the limit on time would be reached first.
func TestWhatAsksForTooMuchIsRefusedWithTheFieldAndTheLimit(t *testing.T) {
	namespace := shared.namespace(t)
	for _, input := range hostile.Inputs() {
		if input.Field == "" {
			continue
		}
		t.Run(input.Name, func(t *testing.T) {
			bundle := apiBundle("hostile", input.Spec("hostile"))
			_, err := shared.api.Bundles(namespace).Create(t.Context(), bundle, metav1.CreateOptions{})
			apiRefused(t, err, http.StatusUnprocessableEntity, input.Field, input.Limit)
			_, err = shared.api.Bundles(namespace).Preview(t.Context(), bundle.Name, bundle, metav1.CreateOptions{})
			apiRefused(t, err, http.StatusUnprocessableEntity, input.Field, input.Limit)
		})
	}
	apiRefused(t, shared.tryBundle(t.Context(), namespace, "history", configMapSpec("a", "")+"revisionHistoryLimit: 101"),
		http.StatusUnprocessableEntity, "spec.revisionHistoryLimit", "at most 100")
}

// It is serial, because under other tests' load the limit on time would be reached first.
func TestWhatAsksForTooMuchOnlyInAMemberFailsThere(t *testing.T) {
	namespace := shared.namespace(t)
	apiCreate(t, namespace, "copies", hostile.Copying("copies", hostile.WithRegion))
	entry := waitReason(t, namespace, "copies", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed)
	expectText(t, entry.Message, "more than 8 MiB")
	shared.deleteBundle(t, namespace, "copies")
}

func TestTheHostsResourceQuotasCountBundles(t *testing.T) {
	t.Parallel()
	const counted = "count/bundles.federation.flotilla.dev"
	namespace := shared.namespace(t)
	quotas := shared.Host.Client.CoreV1().ResourceQuotas(namespace)
	shared.applyBundle(t, namespace, "probe", configMapSpec("probe", ""))
	hard := corev1.ResourceList{counted: resource.MustParse("1")}
	_, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}, metav1.CreateOptions{})
	must(t, err)
	awaitUsed := func(want int64) {
		t.Helper()
		eventually(t, func() error {
			quota, err := quotas.Get(t.Context(), "fleet", metav1.GetOptions{})
			if used, known := quota.Status.Used[counted]; err == nil && (!known || used.Value() != want) {
				err = fmt.Errorf("the quota has %v in use", quota.Status.Used)
			}
			return err
		})
	}
	// After a restart of the server, the host's quota controller takes a while to watch Bundles again, and would miss
	// one that comes and goes meanwhile. Each change to the quota makes it count those that it has seen.
	edits := 0
	eventually(t, func() error {
		edits++
		edit := fmt.Appendf(nil, `{"spec":{"hard":{"pods":"%d"}}}`, edits)
		quota, err := quotas.Patch(t.Context(), "fleet", types.MergePatchType, edit, metav1.PatchOptions{})
		if used := quota.Status.Used[counted]; err == nil && used.Value() != 1 {
			err = errors.New("the quota controller has not seen the Bundle")
		}
		return err
	})
	shared.deleteBundle(t, namespace, "probe")
	awaitUsed(0)
	eventually(t, func() error { return shared.tryBundle(t.Context(), namespace, "first", configMapSpec("first", "")) })
	awaitUsed(1)
	dryRun := func(ctx context.Context) error {
		_, err := shared.api.Bundles(namespace).Create(ctx, apiBundle("second", apiSpec(apiConfigMap("second", ""))), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	awaitRefusal(t, http.StatusForbidden, "exceeded quota: fleet", dryRun)
	apiRefused(t, shared.tryBundle(t.Context(), namespace, "second", configMapSpec("second", "")), http.StatusForbidden, counted)
	must(t, shared.tryBundle(t.Context(), namespace, "first", configMapSpec("first", "edited")))
	shared.deleteBundle(t, namespace, "first")
	eventually(t, func() error { return dryRun(t.Context()) })
}

// awaitRefusal repeats a request until it is refused with a code and a text.
func awaitRefusal(t *testing.T, code int32, text string, request func(context.Context) error) {
	t.Helper()
	eventually(t, func() error {
		err := request(t.Context())
		if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.Status().Code != code || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("got %w, want %d with %q", cmp.Or(err, errors.New("no error")), code, text)
		}
		return nil
	})
}

func expectText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}
