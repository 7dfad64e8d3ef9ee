package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// killServer ends the leader while it is acting on a write that has just been acknowledged.
func (r *run) killServer(ctx context.Context) error {
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	edit := pick(r, []step{
		r.createBundle, r.editBundle, r.moveObject, r.deleteBundle, r.relabel, r.shipGood, r.shipBad,
		r.upgradeApp, r.upgradeApp, r.upgradeApp, r.upgradeApp, r.revertApp, r.changeHostSecret, r.moveHome,
		r.commitEdit, r.moveToOtherFolder, r.moveToOtherFolder, r.publishImage, r.publishChart, r.promote,
	})
	if err := edit(ctx); err != nil {
		return err
	}
	delay := time.Duration(pick(r, []int{0, 5, 15, 40, 150, 500})) * time.Millisecond
	time.Sleep(delay)
	// A leader that is killed keeps its Lease for ten seconds, and one that is stopped hands it over.
	if len(r.fleet.Servers) > 1 && r.oneIn(2) {
		r.note("stop the leader %s later", delay)
		err = leader.Stop()
	} else {
		r.note("kill the leader %s later", delay)
		leader.Kill()
	}
	return errors.Join(err, r.startServers(ctx))
}

// endLeader ends the leader in the way after which the next one leads soonest.
func (r *run) endLeader(ctx context.Context) error {
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	r.note("end the leader")
	if len(r.fleet.Servers) > 1 {
		return leader.Stop()
	}
	leader.Kill()
	return nil
}

func (r *run) leader(ctx context.Context) (leader *fleet.Server, _ error) {
	err := persist(ctx, func() (err error) {
		leader, _, err = r.fleet.Leader(ctx)
		return err
	})
	return leader, err
}

// startServers starts those that are down.
func (r *run) startServers(ctx context.Context) (err error) {
	for _, server := range r.fleet.Servers {
		if server.PID() == 0 {
			err = errors.Join(err, server.Start(ctx))
		}
	}
	return err
}

func (r *run) killAgent(ctx context.Context) error {
	member := pick(r, r.fleet.Members)
	if !r.fleet.HasAgent(member) || r.stopped[member.Name] {
		return errNoTarget
	}
	r.note("kill the agent of %s", member.Name)
	return r.fleet.RestartAgent(ctx, member)
}

// stopEtcd ends the leader of the hub's external etcd.
func (r *run) stopEtcd(context.Context) error {
	if r.fleet.Etcd == nil || r.stoppedEtcd != nil {
		return errNoTarget
	}
	r.note("stop the leader of etcd")
	r.stoppedEtcd = r.fleet.Etcd[max(0, slices.IndexFunc(r.fleet.Etcd, (*fleet.EtcdNode).IsLeader))]
	r.stoppedEtcd.Stop()
	return nil
}

func (r *run) healEtcd(ctx context.Context) error {
	node := r.stoppedEtcd
	if r.stoppedEtcd = nil; node == nil {
		return nil
	}
	r.note("start the node of etcd")
	return node.Start(ctx)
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
	errs := []error{r.healEtcd(ctx), r.startServers(ctx)}
	for server := range r.troubled {
		r.healSource(server)
	}
	for _, member := range r.fleet.Members {
		if errs = append(errs, r.heal(ctx, member)); r.gated[member.Name] != "" {
			errs = append(errs, r.openGate(ctx, member.Name))
		}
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
