package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// pauseLeader freezes the leader until another replica has delivered an edit and a commit, and then wakes it.
// It wakes believing that it leads, and that those are drift, and must write nothing all the same.
func (r *run) pauseLeader(ctx context.Context) error {
	if len(r.fleet.Servers) == 1 {
		return errNoTarget
	}
	if err := r.healAll(ctx); err != nil {
		return err
	}
	// The Bundle is the step's own, so that no earlier step can keep it from being delivered.
	b := &bundle{name: fmt.Sprintf("%s-b%d", r.namespace, r.next()), namespace: r.namespace, objects: map[key]string{}}
	changed := key{configMap, fmt.Sprintf("o%d", r.next())}
	added := key{configMap, fmt.Sprintf("o%d", r.next())}
	r.enlist(b, changed)
	if _, err := r.deliver(ctx, b); err != nil {
		return err
	}
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}

	r.note("pause the leader")
	if err := leader.Pause(); err != nil {
		return err
	}
	r.enlist(b, changed)
	r.enlist(b, added)
	delivered, err := r.deliver(ctx, b)
	if err == nil {
		err = r.overtakeLeader(ctx)
	}
	defer r.audit.with(func() { r.audit.still = nil })
	r.note("wake the leader")
	if err := errors.Join(err, leader.Wake()); err != nil {
		return err
	}
	if err := persist(ctx, func() error { return checkRetired(ctx, leader) }); err != nil {
		return err
	}

	now, err := r.versionsOf(ctx, b)
	if err == nil && !maps.Equal(now, delivered) {
		err = fmt.Errorf("their resource versions went from %v to %v", delivered, now)
	}
	if err != nil {
		return fmt.Errorf("the leader that woke has written to the objects of %s: %w", b.name, err)
	}
	r.note("delete %s", b.name)
	return errors.Join(r.journal.CatchUp(ctx), r.discard(ctx, b))
}

// overtakeLeader outdates what a paused leader knows of commits, versions, promotions and places.
// It returns once the commit is delivered, and the audit is watching over that.
func (r *run) overtakeLeader(ctx context.Context) error {
	err := pick(r, []step{r.publishImage, r.publishChart, r.promote, r.moveHome})(ctx)
	if err != nil && !errors.Is(err, errNoTarget) {
		return err
	}
	anchor, value := anchorOf(leftApp), newValue("v", r.next())
	c := r.head.child()
	c.flaw = flaw{}
	c.set(anchor, value)
	if err := errors.Join(r.push(ctx, c), r.refresh(ctx, r.app(leftApp))); err != nil {
		return err
	}
	return persist(ctx, func() (err error) {
		r.audit.with(func() {
			delivered := map[place]bool{}
			for _, member := range r.members {
				p := place{member, anchor}
				if r.audit.now[p].value != value {
					err = fmt.Errorf("%s does not have %s", p, value)
					return
				}
				delivered[p] = true
			}
			r.audit.still = delivered
		})
		return err
	})
}

// deliver stores a Bundle, waits until every member has its objects, and returns their resource versions.
func (r *run) deliver(ctx context.Context, b *bundle) (versions map[place]string, _ error) {
	r.note("deliver %s: %v", b.name, b.objects)
	if err := r.store(ctx, b); err != nil {
		return nil, err
	}
	err := persist(ctx, func() (err error) {
		versions, err = r.versionsOf(ctx, b)
		return err
	})
	return versions, err
}

// versionsOf returns the resource versions of a Bundle's objects. It fails unless all members have their values.
func (r *run) versionsOf(ctx context.Context, b *bundle) (map[place]string, error) {
	versions := map[place]string{}
	for _, member := range r.fleet.Members {
		for k, value := range b.objects {
			p := place{member.Name, k}
			list, err := objectsIn(member, r.namespace, k.kind).List(ctx, metav1.ListOptions{LabelSelector: r.selector()})
			if err != nil {
				return nil, err
			}
			for i := range list.Items {
				found, seen := sight(r.namespace, &list.Items[i])
				if found == k && seen.value == value {
					versions[p] = list.Items[i].GetResourceVersion()
				}
			}
			if versions[p] == "" {
				return nil, fmt.Errorf("%s is missing, or its value is not %s", p, value)
			}
		}
	}
	return versions, nil
}

// checkRetired passes once a replica's controllers have stopped.
func checkRetired(ctx context.Context, server *fleet.Server) error {
	metrics, err := server.Metrics(ctx)
	if err == nil && metrics.Sum("flotilla_member_state") > 0 {
		return errors.New("the leader that woke still runs its controllers")
	}
	return err
}
