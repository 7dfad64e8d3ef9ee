package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"

	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (r *run) bundlesIn(namespace string) dynamic.ResourceInterface {
	resource := "bundles"
	if namespace == "" {
		resource = "clusterbundles"
	}
	return r.fleet.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
}

// declare returns the Bundle as the hub is to have it.
func (r *run) declare(b *bundle) (*v1alpha1.Bundle, error) {
	declared := &v1alpha1.Bundle{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.KindBundle},
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: b.name, Labels: map[string]string{labelRun: r.namespace}},
	}
	spec := &declared.Spec
	if b.namespace == "" {
		declared.Kind, spec.DefaultNamespace = v1alpha1.KindClusterBundle, r.namespace
	}
	for _, k := range b.keys() {
		object, err := manifest(r.namespace, k, b.objects[k])
		if err != nil {
			return nil, err
		}
		spec.Resources = append(spec.Resources, runtime.RawExtension{Object: object})
	}
	spec.Placement.ClusterSelector, spec.Placement.MaxWithdrawals = &metav1.LabelSelector{}, new(intstr.FromString("100%"))
	if b.colour != "" {
		spec.Placement.ClusterSelector.MatchLabels = map[string]string{labelColour: b.colour}
	}
	if b.guarded {
		spec.Placement.MaxWithdrawals = new(intstr.FromInt32(0))
	}
	if b.canary != "" {
		// A good change must outlast any fault, and a bad one need not be waited for.
		deadline := time.Hour
		if b.failing() {
			deadline = 2 * time.Second
		}
		spec.Rollout = &v1alpha1.Rollout{
			Stages:           []v1alpha1.Stage{{Name: "canary", MemberSelector: v1alpha1.MemberSelector{Clusters: []string{b.canary}}}},
			ProgressDeadline: &metav1.Duration{Duration: deadline}, OnFailure: v1alpha1.FailureRollback,
		}
	}
	return declared, nil
}

// store puts a Bundle into the model, and returns once the hub has acknowledged it.
func (r *run) store(ctx context.Context, b *bundle) error {
	r.model.bundles[b.name] = b
	r.ledger.follow(r.model)
	declared, err := r.declare(b)
	if err != nil {
		return err
	}
	body, err := json.Marshal(declared)
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		_, err := r.bundlesIn(b.namespace).Patch(ctx, b.name, types.ApplyYAMLPatchType, body, forced)
		return err
	})
}

func (r *run) discard(ctx context.Context, b *bundle) error {
	delete(r.model.bundles, b.name)
	r.ledger.follow(r.model)
	return persist(ctx, func() error {
		return ignoreNotFound(r.bundlesIn(b.namespace).Delete(ctx, b.name, metav1.DeleteOptions{}))
	})
}

func (r *run) paint(ctx context.Context, member, colour string) error {
	r.model.colours[member] = colour
	r.ledger.follow(r.model)
	return r.label(ctx, member, labelColour, colour)
}

// label sets a label of a member, or with an empty value removes it.
func (r *run) label(ctx context.Context, member, label, value string) error {
	quoted := "null"
	if value != "" {
		quoted = fmt.Sprintf("%q", value)
	}
	return r.amendMember(ctx, member, fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, label, quoted))
}

// hubState is what the hub has of the run.
type hubState struct {
	// bundles are those of the model by their own names, and apps the others by the names of the apps.
	bundles, apps map[string]*v1alpha1.Bundle
	colours       map[string]string
}

func (r *run) readHub(ctx context.Context) (hubState, error) {
	state := hubState{
		bundles: map[string]*v1alpha1.Bundle{}, apps: map[string]*v1alpha1.Bundle{}, colours: map[string]string{},
	}
	add := func(stored *v1alpha1.Bundle) {
		if stored.Labels[labelApp] == "" {
			state.bundles[stored.Name] = stored
		} else {
			state.apps[strings.TrimPrefix(stored.Name, r.namespace+"-")] = stored
		}
	}
	bundles, err := r.api.Bundles(r.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return state, err
	}
	for i := range bundles.Items {
		add(&bundles.Items[i])
	}
	clusterBundles, err := r.api.ClusterBundles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return state, err
	}
	for i := range clusterBundles.Items {
		add((*v1alpha1.Bundle)(&clusterBundles.Items[i]))
	}
	members, err := r.api.MemberClusters().List(ctx, metav1.ListOptions{})
	if err != nil {
		return state, err
	}
	for _, member := range members.Items {
		state.colours[member.Name] = member.Labels[labelColour]
	}
	return state, nil
}

// approveHeld approves every withdrawal that the hub says it holds.
func (r *run) approveHeld(ctx context.Context, state hubState) error {
	for _, name := range slices.Sorted(maps.Keys(state.bundles)) {
		stored, approval := state.bundles[name], &v1alpha1.Approval{ObjectMeta: metav1.ObjectMeta{Name: name}}
		approval.Withdrawals = heldMembers(stored)
		if len(approval.Withdrawals) == 0 || stored.DeletionTimestamp != nil {
			continue
		}
		r.ledger.approve(r.model, name, approval.Withdrawals)
		if err := sendApproval(ctx, r.api, stored.Namespace, approval); err == nil {
			r.note("approved the withdrawal of %s from %v", name, approval.Withdrawals)
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("approving %s: %w", name, err)
		}
	}
	return nil
}

func heldMembers(stored *v1alpha1.Bundle) (members []string) {
	for _, entry := range stored.Status.Clusters {
		if entry.Placement == v1alpha1.PlacementHeld {
			members = append(members, entry.Name)
		}
	}
	return members
}

func sendApproval(ctx context.Context, api federation.FederationV1alpha1Interface, namespace string, approval *v1alpha1.Approval) (err error) {
	if namespace == "" {
		_, err = api.ClusterBundles().Approve(ctx, approval.Name, approval, metav1.CreateOptions{})
	} else {
		_, err = api.Bundles(namespace).Approve(ctx, approval.Name, approval, metav1.CreateOptions{})
	}
	return err
}

// hubDifferences says which acknowledged writes the hub lacks, and which statuses are not those of a fleet at rest.
func (m *model) hubDifferences(namespace string, state hubState) (found []string) {
	for member, colour := range m.colours {
		if state.colours[member] != colour {
			found = append(found, fmt.Sprintf("MemberCluster %s: has colour %q, want %q", member, state.colours[member], colour))
		}
	}
	for name := range state.bundles {
		if m.bundles[name] == nil {
			found = append(found, name+": was deleted and is still there")
		}
	}
	for name, b := range m.bundles {
		if stored := state.bundles[name]; stored == nil {
			found = append(found, name+": is missing from the hub")
		} else if content := contentOf(namespace, stored); !maps.Equal(content, b.objects) {
			found = append(found, fmt.Sprintf("%s: has %v in the hub, want %v", name, content, b.objects))
		} else if got, want := summarize(stored), m.summary(b); got != want {
			found = append(found, fmt.Sprintf("%s: its status says %+v, want %+v", name, got, want))
		}
	}
	slices.Sort(found)
	return found
}

func contentOf(namespace string, stored *v1alpha1.Bundle) map[key]string {
	content := map[key]string{}
	for _, resource := range stored.Spec.Resources {
		var object unstructured.Unstructured
		if object.UnmarshalJSON(resource.Raw) == nil {
			k, seen := sight(namespace, &object)
			content[k] = seen.value
		}
	}
	return content
}

// summary is the part of a status that the model can tell.
type summary struct {
	current, ready, rolledBack bool
	// states has each member and its state.
	states string
}

func summarize(stored *v1alpha1.Bundle) summary {
	status := &stored.Status
	s := summary{
		current:    status.ObservedGeneration == stored.Generation,
		ready:      meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady),
		rolledBack: status.Rollout != nil && status.Rollout.Phase == v1alpha1.RolloutRolledBack,
	}
	for _, entry := range status.Clusters {
		s.states += fmt.Sprintf("[%s %s %s]", entry.Name, entry.Placement, entry.State)
	}
	return s
}

func (m *model) summary(b *bundle) summary {
	conflicts := map[string]bool{}
	for p, wanting := range m.collisions() {
		if wanting == b {
			conflicts[p.member] = true
		}
	}
	s := summary{current: true, rolledBack: b.failing()}
	for _, member := range slices.Sorted(maps.Keys(m.colours)) {
		state := v1alpha1.StateReady
		if conflicts[member] {
			state = v1alpha1.StateConflict
		}
		if m.selects(b, member) {
			s.states += fmt.Sprintf("[%s %s %s]", member, v1alpha1.PlacementPlaced, state)
		}
	}
	s.ready = s.states != "" && len(conflicts) == 0 && !s.rolledBack
	return s
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
