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
	Members, Invalid string
	Rows             []memberRow
	Pager            pager
}

func (s *Server) membersScreen(r *http.Request, now *snapshot) screen {
	m := &members{
		head:    head{template: "members", Title: "Members", Section: "members"},
		Members: r.URL.Query().Get("members"),
	}
	keep, err := memberFilter(m.Members)
	if err != nil {
		m.Invalid = err.Error()
	}
	all := newTallies(now, keep)
	for name := range now.members {
		all.row(name)
	}
	for ref, b := range now.bundles {
		s.count(&bundleRow{Ref: ref, Status: &b.Status}, all)
	}
	m.Rows, m.Pager = page(r, "page", "members", all.worstFirst(), rowsPerPage)
	return m
}

// Gates sums up what the member's owner asks of a change.
func (m memberRow) Gates() string { return view.Changes(m.Cluster.Spec.Changes) }

// member is the screen of one member, with its Bundles.
type member struct {
	head
	*memberRow
	Route   string
	Tenants []string
	// Closure is what its windows and freezes say now.
	Closure    changepolicy.Closure
	Deliveries []delivery
	Pager      pager
}

func (s *Server) memberScreen(r *http.Request, now *snapshot) screen {
	name := r.PathValue("member")
	m := &member{head: head{template: "member", Title: name, Section: "members"}, memberRow: now.memberRow(name)}
	var all []delivery
	for ref, b := range now.bundles {
		if entry := plan.Entry(&b.Status, name); entry != nil {
			d := s.deliveryOf(ref, entry)
			all = append(all, d)
			m.Tally[d.Mark]++
		}
	}
	slices.SortFunc(all, worstFirst)
	m.Deliveries, m.Pager = page(r, "page", "Bundles", all, rowsPerPage)
	if m.Cluster == nil {
		if now.seesMembers || len(all) == 0 {
			return notFound("There is no member " + name + " that you can see.")
		}
		// A user who may not list members still sees the Bundles on one.
		return m
	}
	spec := &m.Cluster.Spec
	m.Closure = changepolicy.New(spec.Changes).ClosedAt(time.Now())
	m.Route = routeOf(spec)
	m.Tenants = tenantsOf(spec)
	return m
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
