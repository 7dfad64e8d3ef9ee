package ui

import (
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// members is the screen that lists all members, the worst first.
type members struct {
	head
	Members *memberFilter
	Rows    []*memberRow
	Pager   pager
	// Detailed is false if the user may read no member, and knows them only from Bundles.
	Detailed bool
}

func (s *Server) membersScreen(r *http.Request, now *snapshot) screen {
	m := &members{
		head:     head{template: "members", Title: "Members", Section: "members"},
		Members:  newMemberFilter(r.URL.Query().Get("members"), now),
		Detailed: len(now.members) > 0,
	}
	for name := range now.members {
		m.Members.row(name)
	}
	for _, b := range now.bundles {
		m.Members.count(b)
	}
	m.Rows, m.Pager = page(r, "page", "members", m.Members.worstFirst(), rowsPerPage)
	for _, row := range m.Rows {
		row.Tally.Ratio = now.readyBundles()[row.Name]
	}
	return m
}

// Gates sums up what the member's owner asks of a change.
func (m *memberRow) Gates() string { return view.Changes(m.Cluster.Spec.Changes) }

// member is the screen of one member, with its Bundles.
type member struct {
	head
	*memberRow
	Route   string
	Tenants []string
	// Now says whether a change may begin.
	Now        string
	Deliveries []delivery
	Pager      pager
}

func (s *Server) memberScreen(r *http.Request, now *snapshot) screen {
	name := r.PathValue("member")
	m := &member{head: head{template: "member", Title: name, Section: "members"}, memberRow: now.memberRow(name)}
	m.Tally.Ratio = now.readyBundles()[name]
	var all []delivery
	for _, b := range now.bundles {
		if entry := plan.Entry(&b.Status, name); entry != nil {
			d := s.deliveryOf(b, entry)
			all = append(all, d)
			m.Tally.marks[d.Mark]++
		}
	}
	slices.SortFunc(all, worstFirst)
	m.Deliveries, m.Pager = page(r, "page", "Bundles", all, rowsPerPage)
	if m.Cluster == nil {
		if now.listsMembers || len(all) == 0 {
			return notFound("There is no member " + name + " that you can see.")
		}
		// A user who may not read a member still sees the Bundles on it.
		return m
	}
	m.Now = opennessOf(m.Cluster, time.Now())
	m.Route = routeOf(&m.Cluster.Spec)
	m.Tenants = tenantsOf(&m.Cluster.Spec)
	return m
}

// opennessOf says whether a change may begin in a member at some time, and if not, all the reasons.
func opennessOf(cluster *v1alpha1.MemberCluster, now time.Time) string {
	var obstacles []string
	note := func(holds bool, obstacle string) {
		if holds {
			obstacles = append(obstacles, obstacle)
		}
	}
	policy := changepolicy.New(cluster.Spec.Changes)
	closure := policy.ClosedAt(now)
	note(cluster.DeletionTimestamp != nil, "it is leaving the fleet")
	note(!view.MemberReady(cluster), "it is not Ready")
	note(cluster.Spec.Paused, "it is paused")
	note(cluster.Spec.Maintenance, "it is in maintenance")
	note(closure.Reason == v1alpha1.ReasonFrozen, "it is frozen")
	note(closure.Reason == v1alpha1.ReasonOutsideWindow, "no window is open")

	needsApproval := policy != nil && policy.Approval
	switch {
	case len(obstacles) == 0 && needsApproval:
		return "A change may begin only with its owner's approval."
	case len(obstacles) == 0:
		return "A change may begin."
	}
	text := "No change may begin: " + strings.Join(obstacles, ", and ") + "."
	if !closure.Until.IsZero() {
		text += " Its windows and freezes next allow one at " + utc(closure.Until) + "."
	}
	return text
}

// routeOf says how the hub reaches a member.
func routeOf(spec *v1alpha1.MemberClusterSpec) string {
	switch {
	case spec.Agent != nil:
		return "its agent"
	case spec.Source != nil:
		return source.Describe(*spec.Source)
	}
	return "the kubeconfig in " + spec.KubeconfigSecretRef.Name
}

// tenantsOf describes each tenant that a member admits.
func tenantsOf(spec *v1alpha1.MemberClusterSpec) (tenants []string) {
	for _, tenant := range spec.Tenants {
		text := strings.TrimPrefix(metav1.FormatLabelSelector(tenant.NamespaceSelector), corev1.LabelMetadataName+"=")
		if text == "<none>" {
			text = "every namespace"
		}
		if tenant.ServiceAccountName != "" {
			text += ", as " + tenant.ServiceAccountName
		}
		tenants = append(tenants, text)
	}
	return tenants
}
