package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// killServer sends SIGKILL while the server is acting on a write that it has just acknowledged.
func (r *run) killServer(ctx context.Context) error {
	write := pick(r, []func(context.Context) error{r.createBundle, r.editBundle, r.moveObject, r.deleteBundle, r.relabel, r.shipGood, r.shipBad})
	if err := write(ctx); err != nil {
		return err
	}
	delay := time.Duration(pick(r, []int{0, 5, 15, 40, 150})) * time.Millisecond
	time.Sleep(delay)
	r.fleet.Server.Kill()
	r.note("kill the server %s later", delay)
	return r.fleet.Server.Start(ctx)
}

func (r *run) stopMember(context.Context) error {
	member := pick(r, r.fleet.Members)
	if len(r.stopped) > 0 {
		return errNoTarget
	}
	r.note("stop %s", member.Name)
	member.Stop()
	r.stopped[member.Name] = true
	return nil
}

// cutLink troubles the hub's requests to a member until that member is healed.
func (r *run) cutLink(ctx context.Context) error {
	type trouble struct {
		name  string
		fault fleet.Fault
	}
	member := pick(r, r.fleet.Members)
	if r.cut[member.Name] != nil {
		return errNoTarget
	}
	chosen := pick(r, []trouble{
		{"black-hole", fleet.Fault{BlackHole: true}},
		{"black-hole", fleet.Fault{BlackHole: true}},
		{"refuse connections to", fleet.Fault{Refuse: true}},
		{"silence the watches of", fleet.Fault{BlackHole: true, Match: fleet.Request.IsWatch}},
		{"fail writes to", fleet.Fault{Code: http.StatusInternalServerError, Match: fleet.Request.IsWrite}},
		{"slow down", fleet.Fault{Delay: 300 * time.Millisecond}},
	})
	r.note("%s %s", chosen.name, member.Name)
	r.cut[member.Name] = member.Proxy.Inject(chosen.fault)
	// Most outages end before the hub has given up on the member.
	if total := chosen.fault.BlackHole && chosen.fault.Match == nil; !total || !r.oneIn(3) {
		return nil
	}
	r.note("until the hub has noticed")
	return persist(ctx, func() error {
		cluster, err := r.api.MemberClusters().Get(ctx, member.Name, metav1.GetOptions{})
		if err == nil && meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady) {
			err = fmt.Errorf("%s is still Ready", member.Name)
		}
		return err
	})
}

func (r *run) healMember(ctx context.Context) error {
	member := pick(r, r.fleet.Members)
	if r.cut[member.Name] == nil && !r.stopped[member.Name] {
		return errNoTarget
	}
	return r.heal(ctx, member)
}

func (r *run) healAll(ctx context.Context) error {
	var errs []error
	for _, member := range r.fleet.Members {
		errs = append(errs, r.heal(ctx, member))
	}
	if r.fleet.Server.PID() == 0 {
		errs = append(errs, r.fleet.Server.Start(ctx))
	}
	return errors.Join(errs...)
}

func (r *run) heal(ctx context.Context, member *fleet.Cluster) error {
	if heal := r.cut[member.Name]; heal != nil {
		r.note("mend the link to %s", member.Name)
		delete(r.cut, member.Name)
		heal()
	}
	if !r.stopped[member.Name] {
		return nil
	}
	r.note("start %s", member.Name)
	delete(r.stopped, member.Name)
	return member.Start(ctx)
}
