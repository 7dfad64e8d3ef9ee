// Package preview says what a Bundle would change in the members. It reads all
// that it needs itself, so it works on a replica that runs no controllers.
package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/controller"
	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// timeLimit leaves time to answer with what there is, before the request itself times out.
	timeLimit = 25 * time.Second
	// maxExamined members get a dry run, parallelMembers at a time.
	maxExamined     = 100
	parallelMembers = 8
)

// Previewer answers the preview subresource.
type Previewer struct {
	config  controller.Config
	clients controller.Clients
}

// New returns a Previewer. It sends no request.
func New(config controller.Config) (*Previewer, error) {
	clients, err := config.Clients()
	if err != nil {
		return nil, err
	}
	return &Previewer{config: config, clients: clients}, nil
}

// Preview returns what would change once the Bundle, as a dry run of its create or
// update returned it, had reached all its members. It writes nothing anywhere.
func (p *Previewer) Preview(ctx context.Context, metadata metav1.ObjectMeta, spec v1alpha1.BundleSpec, status v1alpha1.BundleStatus) (*v1alpha1.Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	s := &trial{Previewer: p, ctx: ctx, survey: spec.Suspend || status.ObservedGeneration == 0}
	// What only delays a change has no bearing on what it is.
	spec.Rollout, spec.DependsOn, spec.Suspend = nil, nil, false
	s.bundle = &v1alpha1.Bundle{ObjectMeta: metadata, Spec: spec, Status: status}
	decided, err := s.decide()
	if err != nil {
		return nil, err
	}

	result := &v1alpha1.Preview{ObjectMeta: metav1.ObjectMeta{Namespace: metadata.Namespace, Name: metadata.Name}, Excluded: decided.Status.Excluded}
	for _, problem := range decided.Problems {
		result.Warnings = append(result.Warnings, problem.Reason+": "+problem.Message)
	}
	only := metadata.Annotations[v1alpha1.AnnotationPreviewMember]
	names := slices.Sorted(maps.Keys(decided.Assignments))
	names = slices.DeleteFunc(names, func(name string) bool { return only != "" && name != only })
	if only != "" && len(names) == 0 {
		result.Warnings = append(result.Warnings, "the Bundle would not be placed on "+only)
	}

	result.Clusters = make([]v1alpha1.ClusterPreview, len(names))
	room := budget{left: maxBytes}
	var group errgroup.Group
	group.SetLimit(parallelMembers)
	for i, name := range names {
		cluster := &result.Clusters[i]
		cluster.Name, cluster.Change = name, change(plan.Entry(&status, name), decided.Assignments[name])
		if i >= maxExamined {
			cluster.Error = fmt.Sprintf("not examined: a preview looks into %d members at most", maxExamined)
			continue
		}
		group.Go(func() error {
			if err := s.examine(cluster, decided, only != ""); err != nil {
				cluster.Error = delivery.Shorten(err.Error())
			}
			room.fit(cluster)
			return nil
		})
	}
	_ = group.Wait() // Each member's error is in its entry.
	result.Truncated = room.exceeded
	return result, nil
}

func change(was *v1alpha1.ClusterStatus, a *plan.Assignment) v1alpha1.PlacementChange {
	switch {
	case !a.Placed:
		return v1alpha1.PlacementLose
	case was == nil || was.Revision == 0 || was.Placement == v1alpha1.PlacementWithdrawn:
		return v1alpha1.PlacementGain
	}
	return v1alpha1.PlacementKeep
}

// trial is one preview. Its connections end with its context.
type trial struct {
	*Previewer
	ctx     context.Context
	bundle  *v1alpha1.Bundle
	members map[string]*v1alpha1.MemberCluster
	fleet   *placement.Fleet
	// survey is true if the Bundle's inventory may be incomplete, as after a restore.
	survey bool

	latest      func() (*render.Template, error)
	others      func() ([]other, error)
	connections map[string]func() (*member.Cluster, error)
}

func (s *trial) owner() manifest.Owner { return plan.OwnerOf(s.bundle) }

func (s *trial) decide() (*plan.Plan, error) {
	list, err := s.clients.Hub.FederationV1alpha1().MemberClusters().List(s.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing members: %w", err)
	}
	s.members, s.connections = map[string]*v1alpha1.MemberCluster{}, map[string]func() (*member.Cluster, error){}
	for i := range list.Items {
		cluster := &list.Items[i]
		s.members[cluster.Name] = cluster
		s.connections[cluster.Name] = sync.OnceValues(func() (*member.Cluster, error) { return s.connect(cluster) })
	}
	s.fleet = placement.NewFleet(slices.Collect(maps.Values(s.members)))
	s.latest, s.others = sync.OnceValues(s.compile), sync.OnceValues(s.listOthers)

	in := plan.Input{Bundle: s.bundle, Fleet: s.fleet, Facts: s, Now: time.Now()}
	if s.owner().Namespaced() {
		namespace, err := s.clients.Host.CoreV1().Namespaces().Get(s.ctx, s.bundle.Namespace, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		in.NamespaceLabels = namespace.Labels
	}
	return plan.Decide(in)
}

// examine fills in what would happen in one member.
func (s *trial) examine(result *v1alpha1.ClusterPreview, decided *plan.Plan, rendered bool) error {
	a := *decided.Assignments[result.Name]
	if a.Remove = !a.Placed; a.Idle() {
		return errors.New(plan.Entry(&decided.Status, result.Name).Message)
	}
	order, err := a.Order(s.owner(), peers{s, result.Name})
	if err != nil {
		return err
	}
	if rendered {
		// The member's discovery is not needed to render, so that works while it is down.
		defer func() { result.Rendered = show(order.Objects, s.namespaceOf(result.Name)) }()
	}
	cluster, err := s.connections[result.Name]()
	if err != nil {
		return err
	}
	if s.survey {
		cluster.Survey()
	}
	result.Objects, result.Unchanged = delivery.Preview(s.ctx, cluster, order)
	if s.ctx.Err() != nil {
		result.Objects, result.Unchanged = nil, 0
		return fmt.Errorf("not examined within the %s that a preview may take", timeLimit)
	}
	return nil
}

// namespaceOf returns a function that tells which namespace an object gets in a member.
func (s *trial) namespaceOf(name string) func(*manifest.Object) string {
	cluster, err := s.connections[name]()
	return func(object *manifest.Object) string {
		if err == nil {
			if resource, err := cluster.Resolve(s.ctx, object.ID.GroupKind(), ""); err == nil && !resource.Namespaced {
				return ""
			}
		}
		return object.ID.Namespace
	}
}

func (s *trial) connect(cluster *v1alpha1.MemberCluster) (*member.Cluster, error) {
	if !meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady) {
		return nil, errors.New("the member is not Ready")
	}
	reference := cluster.Spec.KubeconfigSecretRef
	secret, err := s.clients.Host.CoreV1().Secrets(s.config.Namespace).Get(s.ctx, reference.Name, metav1.GetOptions{})
	if err != nil {
		return nil, errors.New("the member's kubeconfig cannot be read")
	}
	config, err := member.ParseKubeconfig(secret.Data[reference.Key], s.config.AllowExec)
	if err != nil {
		return nil, errors.New("the member's kubeconfig is refused")
	}
	connection, err := member.Connect(s.ctx, config, s.config.MemberOptions())
	if err != nil {
		return nil, err
	}
	if id, err := connection.Identify(s.ctx); err != nil {
		return nil, fmt.Errorf("the member does not answer: %w", err)
	} else if id != cluster.Status.ID {
		return nil, errors.New("another cluster answers than the one that joined")
	}
	return connection, nil
}
