package placement

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// withdrawalWindow is the time over which maxWithdrawals counts.
const withdrawalWindow = 10 * time.Minute

// withdraw lets the leaving members go or holds them all, and returns the new status of withdrawals.
func (r *Request) withdraw(members []candidacy, leaving []*candidacy) (*v1alpha1.WithdrawalStatus, error) {
	account := r.Withdrawals
	var approved sets.Set[string]
	if account != nil && account.Approval != nil && len(account.Approval.Clusters) > 0 {
		// An approval is for what was held when it was given, so none of it is kept for later.
		approved = sets.New(account.Approval.Clusters...)
		account = account.DeepCopy()
		account.Approval.Clusters = nil
	}
	if len(leaving) == 0 {
		return account, nil
	}
	exceeded, err := r.exceedsBudget(members, len(leaving))
	if err != nil {
		return nil, err
	}
	released := func(s *candidacy) bool { return s.was == held && approved.Has(s.Member.Name) }
	// A hold outlasts its cause. Otherwise whoever undoes a mistake member by
	// member would lose the last few, as soon as they fit the budget.
	needsApproval := func(s *candidacy) bool { return (s.was == held || r.mayBeAhead(s.Member)) && !released(s) }
	isPlaced := func(s candidacy) bool { return s.Placement == placed }
	hold := exceeded || slices.ContainsFunc(leaving, needsApproval) || !slices.ContainsFunc(members, isPlaced)
	var begun int32
	for _, s := range leaving {
		if hold && !released(s) {
			s.Placement = held
		} else {
			s.Placement = withdrawn
			begun++
		}
	}
	if begun == 0 {
		return account, nil
	}
	return r.record(account, begun), nil
}

// exceedsBudget reports whether the leaving members, with those that left recently, are more than maxWithdrawals.
func (r *Request) exceedsBudget(members []candidacy, leaving int) (bool, error) {
	var recent, holders int
	for _, entry := range r.recent() {
		recent += int(entry.Count)
	}
	for i := range members {
		s := &members[i]
		if s.incumbent() && s.was != gated && !s.Member.Leaving && r.holds(s.Member) {
			holders++
		}
	}
	limit := intstr.ValueOrDefault(r.Placement.MaxWithdrawals, intstr.FromString("25%"))
	budget, err := intstr.GetScaledValueFromIntOrPercent(limit, holders+recent, true)
	if err != nil {
		return false, fmt.Errorf("placement.maxWithdrawals: %w", err)
	}
	return recent+leaving > budget, nil
}

// recent returns a copy of the entries that still count.
func (r *Request) recent() []v1alpha1.WithdrawalCount {
	if r.Withdrawals == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Withdrawals.Recent), func(entry v1alpha1.WithdrawalCount) bool {
		return r.Now.Sub(entry.Time.Time) >= withdrawalWindow
	})
}

// record adds withdrawals to the account, which has at most one entry for each minute.
func (r *Request) record(account *v1alpha1.WithdrawalStatus, count int32) *v1alpha1.WithdrawalStatus {
	recent := r.recent()
	last := len(recent) - 1
	thisMinute := r.Now.Truncate(time.Minute)
	if last >= 0 && recent[last].Time.Truncate(time.Minute).Equal(thisMinute) {
		count += recent[last].Count
		recent = recent[:last]
	}
	recent = append(recent, v1alpha1.WithdrawalCount{Time: metav1.NewTime(r.Now.Truncate(time.Second)), Count: count})
	updated := &v1alpha1.WithdrawalStatus{Recent: recent}
	if account != nil {
		updated.Approval = account.Approval
	}
	return updated
}
