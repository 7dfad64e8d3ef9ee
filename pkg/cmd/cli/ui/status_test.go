package ui

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func oneOf[Value any](random *rand.Rand, values ...Value) Value {
	return values[random.IntN(len(values))]
}

func randomMember(random *rand.Rand, name string) v1alpha1.MemberCluster {
	m := v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	m.Spec.Paused = oneOf(random, false, false, true)
	m.Spec.Maintenance = oneOf(random, false, false, true)
	m.Status.Conditions = oneOf(random,
		nil,
		[]metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
		[]metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: "Down", Message: "no route"}},
	)
	return m
}

func randomEntry(random *rand.Rand, member string) v1alpha1.ClusterStatus {
	return v1alpha1.ClusterStatus{
		Name:     member,
		Revision: oneOf[int64](random, 0, 1, 2, 2),
		State: oneOf(random, v1alpha1.StateReady, v1alpha1.StateReady, v1alpha1.StateReady, v1alpha1.StatePending,
			v1alpha1.StateProgressing, v1alpha1.StateFailed, v1alpha1.StateConflict, v1alpha1.StateDrifted,
			v1alpha1.StateUnknown, v1alpha1.StateRemoving),
		Placement: oneOf(random, v1alpha1.PlacementPlaced, v1alpha1.PlacementPlaced, v1alpha1.PlacementPlaced,
			v1alpha1.PlacementHeld, v1alpha1.PlacementDraining, v1alpha1.PlacementGated, v1alpha1.PlacementFailedOver),
		Reason: oneOf(random, "", "", v1alpha1.ReasonWaitingForRollout, v1alpha1.ReasonPrunesHeld,
			v1alpha1.ReasonSuspended, v1alpha1.ReasonFrozen, v1alpha1.ReasonNotReady),
		Message: oneOf(random, "", "a <b> says: no"),
		Gate: oneOf(random, nil, nil,
			&v1alpha1.GateStatus{Reason: v1alpha1.ReasonFrozen, Revision: 2},
			&v1alpha1.GateStatus{Reason: v1alpha1.ReasonAwaitingMemberApproval, Revision: 2}),
	}
}

func randomBundle(random *rand.Rand, name string, members []v1alpha1.MemberCluster) *v1alpha1.Bundle {
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	b.DeletionTimestamp = oneOf(random, nil, nil, nil, nil, &metav1.Time{})
	b.Spec.Suspend = oneOf(random, false, false, false, true)
	b.Status.Revision = 2
	b.Status.Rollout = &v1alpha1.RolloutStatus{
		Revision: oneOf[int64](random, 1, 2, 2),
		Phase:    oneOf(random, v1alpha1.RolloutComplete, v1alpha1.RolloutRolledBack, v1alpha1.RolloutPaused),
	}
	why := metav1.Condition{
		Type:    v1alpha1.ConditionReady,
		Reason:  oneOf(random, v1alpha1.ReasonProgressing, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonNotReady),
		Message: "it is so",
	}
	holds := why
	holds.Type = oneOf(random, v1alpha1.ConditionReady, v1alpha1.ConditionStalled, v1alpha1.ConditionReconciling)
	holds.Status = metav1.ConditionTrue
	b.Status.Conditions = []metav1.Condition{holds, why}
	for _, member := range members {
		if oneOf(random, true, true, false) {
			b.Status.Clusters = append(b.Status.Clusters, randomEntry(random, member.Name))
		}
	}
	// The summary is the hub's. A page that counted for itself would come to other numbers.
	b.Status.Summary = v1alpha1.Summary{Placed: random.Int32N(5) + 5, Ready: random.Int32N(5)}
	return b
}

// tableIn reads the table of the CLI whose header begins with a title. It returns each row's cells by their titles.
func tableIn(text, firstTitle string) (rows []map[string]string) {
	table := regexp.MustCompile(`(?m)^` + firstTitle + ` .*\n(.+\n)+`).FindString(text)
	header, body, _ := strings.Cut(table, "\n")
	titles := regexp.MustCompile(`\S+ *`).FindAllStringIndex(header, -1)
	for line := range strings.Lines(body) {
		row := map[string]string{}
		for i, at := range titles {
			end := min(at[1], len(line))
			if i == len(titles)-1 {
				end = len(line)
			}
			row[strings.TrimSpace(header[at[0]:at[1]])] = strings.TrimSpace(line[min(at[0], end):end])
		}
		rows = append(rows, row)
	}
	return rows
}

// expectRow checks that a row of the page has a name and a state, and somewhere after those each of some texts.
func expectRow(t *testing.T, rows map[string]string, name, state string, texts ...string) {
	t.Helper()
	if !strings.HasPrefix(rows[name]+" ", name+" "+state+" ") {
		t.Errorf("status says that %s is %s, and the page %q", name, state, rows[name])
	}
	for _, text := range texts {
		if !strings.Contains(rows[name], " "+text) && text != "" {
			t.Errorf("status says %q, and the page %q", text, rows[name])
		}
	}
}

func TestThePageHasTheCountsAndCausesOfStatus(t *testing.T) {
	compared := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var members []v1alpha1.MemberCluster
		for i := range 6 {
			members = append(members, randomMember(random, fmt.Sprint("m", i)))
		}
		var all []*v1alpha1.Bundle
		for i := range 8 {
			all = append(all, randomBundle(random, fmt.Sprint("b", i), members))
		}
		s := serverWith(t, members, all...)
		status := view.Style{}.Fleet(members, all)

		fleetPage := s.html("")
		counts := map[string]int{}
		for _, row := range tableIn(status, "KIND") {
			expectRow(t, rowsOf(fleetPage), "shop/"+row["NAME"], row["STATUS"], row["READY"], row["REASON"])
			counts[row["STATUS"]]++
			compared++
		}
		for word, count := range counts {
			expect(t, s, "", fmt.Sprint(" ", count, " ", word))
		}
		memberRows := rowsOf(s.html("members"))
		for _, row := range tableIn(status, "MEMBER") {
			expectRow(t, memberRows, row["MEMBER"], row["STATUS"], row["BUNDLES"], row["REASON"])
			expect(t, s, "members/"+row["MEMBER"], "Bundles "+row["BUNDLES"])
			compared++
		}
		for _, b := range all {
			path := "bundles/shop/" + b.Name
			ready := fmt.Sprintf("Members %d/%d", b.Status.Summary.Ready, b.Status.Summary.Placed)
			expect(t, s, path, view.OfBundle(b).Why(), ready)
			deliveries := rowsOf(s.html(path))
			for _, row := range tableIn(view.Style{}.Bundle(b), "MEMBER") {
				expectRow(t, deliveries, row["MEMBER"], row["STATE"], row["REVISION"], row["PLACEMENT"], row["REASON"])
				compared++
			}
		}
	}
	if compared < 1500 {
		t.Errorf("only %d rows were compared", compared)
	}
}
