package preview

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// decide returns the plan that the controller would make, asking members whatever that needs.
func (t *trial) decide() (*plan.Plan, error) {
	in, err := t.gather()
	for err == nil {
		var decided *plan.Plan
		meter := t.newMeter()
		decided, err = hub.Decide(meter, in)
		meter.Close()
		wait, waiting := errors.AsType[*plan.Wait](err)
		if err == nil {
			t.templates.Add(t.owner(), decided.Templates...)
		}
		if !waiting {
			return decided, err
		}
		for _, answer := range t.ask(wait.Questions) {
			in.Answers[answer.Question], err = answer, nil
		}
	}
	return nil, err
}

func (t *trial) gather() (plan.Input, error) {
	in := plan.Input{
		Bundle: t.bundle, Ungated: true, Now: time.Now(), Revisions: map[int64]plan.Revision{},
		Answers: map[assignment.Question]assignment.Answer{},
	}
	list, err := t.clients.Hub.FederationV1alpha1().MemberClusters().List(t.ctx, metav1.ListOptions{})
	if err != nil {
		return in, fmt.Errorf("listing members: %w", err)
	}
	list.Items = slices.DeleteFunc(list.Items, func(cluster v1alpha1.MemberCluster) bool { return damage.Is(&cluster) })
	members := make([]*v1alpha1.MemberCluster, len(list.Items))
	t.connections = map[string]*connection{}
	for i := range list.Items {
		cluster := &list.Items[i]
		members[i] = cluster
		t.connections[cluster.Name] = &connection{get: sync.OnceValues(func() (*member.Cluster, error) {
			return t.clients.Connect(t.ctx, cluster, t.members)
		})}
	}
	in.Fleet = placement.NewFleet(members)
	if t.owner().Namespaced() {
		namespace, err := t.clients.Host.CoreV1().Namespaces().Get(t.ctx, t.bundle.Namespace, metav1.GetOptions{})
		if err != nil {
			return in, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		in.NamespaceLabels = namespace.Labels
	}
	// The latest revision stands in for all. A member that would stay on an earlier one is
	// a member that loses the Bundle, and what that removes does not depend on content.
	latest, err := t.loadLatest(in.Fleet)
	if err != nil {
		latest = plan.Revision{Err: err}
		t.loadErr = err
	}
	for _, number := range plan.RevisionsOf(t.bundle) {
		revision := latest
		if number != t.bundle.Status.Revision {
			// With the same content, a move to the latest would look like none, and no gate would be named.
			revision.Content = nil
		}
		in.Revisions[number] = revision
	}
	return in, nil
}

// ask puts each member's questions together, so that its room is counted once.
func (t *trial) ask(questions []assignment.Question) (answers []assignment.Answer) {
	byMember := map[string][]assignment.Question{}
	for _, question := range questions {
		byMember[question.Member] = append(byMember[question.Member], question)
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelMembers)
	for name, questions := range byMember {
		group.Go(func() error {
			replies := t.askMember(name, questions)
			mu.Lock()
			defer mu.Unlock()
			answers = append(answers, replies...)
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its answer.
	return answers
}

func (t *trial) askMember(name string, questions []assignment.Question) (answers []assignment.Answer) {
	cluster, err := t.connections[name].get()
	if err == nil {
		return cluster.Answer(t.ctx, questions...)
	}
	for _, question := range questions {
		answers = append(answers, assignment.Answer{Question: question, Failure: err.Error()})
	}
	return answers
}

// connection is made when it is first needed.
type connection struct {
	get func() (*member.Cluster, error)
}

// close lets go of a connection that has been made, and of all that it has cached.
func (c *connection) close() {
	if cluster, err := c.get(); err == nil {
		cluster.Close()
	}
	c.get = nil
}
