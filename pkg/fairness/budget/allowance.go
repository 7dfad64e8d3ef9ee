package budget

import "sync"

// Allowance bounds how much the holders in one namespace keep between them. It does not bound
// ClusterBundles, whose authors are the fleet's administrators.
type Allowance[Holder comparable] struct {
	limit int64

	mu   sync.Mutex
	held map[Holder]int64
	used map[string]int64
}

// NewAllowance returns an allowance with a limit for each namespace.
func NewAllowance[Holder comparable](limit int64) *Allowance[Holder] {
	return &Allowance[Holder]{limit: limit, held: map[Holder]int64{}, used: map[string]int64{}}
}

// Set replaces what a holder has, unless that is more than before and takes its namespace past the limit.
func (a *Allowance[Holder]) Set(namespace string, holder Holder, amount int64) bool {
	if namespace == "" {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	growth := amount - a.held[holder]
	if growth > 0 && a.used[namespace]+growth > a.limit {
		return false
	}
	a.held[holder] = amount
	if amount == 0 {
		delete(a.held, holder)
	}
	a.used[namespace] += growth
	if a.used[namespace] == 0 {
		delete(a.used, namespace)
	}
	return true
}
