// Package changepolicy decides when a member's owner lets a change begin. It reads no clock.
package changepolicy

import (
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Policy is a compiled ChangePolicy. A nil one lets everything pass.
type Policy struct {
	// Approval is true if each change needs the approval of the member's owner.
	Approval bool
	windows  []window
	freezes  []v1alpha1.Freeze
	// windowed is true if the spec has windows, even if none could be read.
	windowed bool
	except   *v1alpha1.GateExceptions
	allow    []v1alpha1.AllowedChange
}

// New compiles a policy. It returns nil for a policy that asks for nothing.
// A window that validation would refuse never opens.
func New(spec *v1alpha1.ChangePolicy) *Policy {
	if !Asks(spec) {
		return nil
	}
	p := &Policy{
		Approval: spec.Approval, freezes: spec.Freezes, windowed: len(spec.Windows) > 0,
		except: spec.Except, allow: spec.Allow,
	}
	for _, w := range spec.Windows {
		schedule, err := ParseSchedule(w.Schedule)
		if err != nil {
			continue
		}
		zone, err := LoadZone(w.TimeZone)
		if err != nil {
			continue
		}
		p.windows = append(p.windows, window{schedule: schedule, duration: w.Duration.Duration, zone: zone})
	}
	return p
}

// Asks reports whether a policy can make a change wait.
func Asks(spec *v1alpha1.ChangePolicy) bool {
	return spec != nil && (spec.Approval || len(spec.Windows)+len(spec.Freezes) > 0)
}

// For returns the policy, or nil if it does not apply to a Bundle. A ClusterBundle has no namespace.
func (p *Policy) For(namespace, name string) *Policy {
	if p == nil || p.except == nil {
		return p
	}
	excepted := p.except.ClusterBundles
	if namespace != "" {
		excepted = p.except.Namespaces
		name = namespace
	}
	if slices.Contains(excepted, name) || slices.Contains(excepted, "*") {
		return nil
	}
	return p
}

// Allows reports whether a kind of change passes while the gate is closed.
func (p *Policy) Allows(change v1alpha1.AllowedChange) bool { return slices.Contains(p.allow, change) }

// Timed reports whether the policy has windows or freezes.
func (p *Policy) Timed() bool { return p != nil && (p.windowed || len(p.freezes) > 0) }

// Work estimates what a call of ClosedAt takes, in the bytes of a budget.Meter.
func (p *Policy) Work() int { return 256 * len(p.windows) * (1 + len(p.freezes)) }

// Closure says why no change may begin. The zero value means that one may.
type Closure struct {
	Reason string
	// Detail is the reason of a freeze, in its owner's words.
	Detail string
	// Until is the next time at which a change may begin. It is zero if that is not known.
	Until time.Time
}

// ClosedAt returns what the windows and freezes say at a time.
func (p *Policy) ClosedAt(now time.Time) Closure {
	if !p.Timed() {
		return Closure{}
	}
	opens := p.nextWindow(now)
	// Each round moves past the end of one freeze, so the loop ends.
	for freeze := p.freezeAt(opens); freeze != nil; freeze = p.freezeAt(opens) {
		opens = p.nextWindow(freeze.Until.Time)
	}
	if freeze := p.freezeAt(now); freeze != nil {
		return Closure{Reason: v1alpha1.ReasonFrozen, Detail: freeze.Reason, Until: opens}
	}
	if !opens.Equal(now) {
		return Closure{Reason: v1alpha1.ReasonOutsideWindow, Until: opens}
	}
	return Closure{}
}

func (p *Policy) freezeAt(t time.Time) *v1alpha1.Freeze {
	i := slices.IndexFunc(p.freezes, func(f v1alpha1.Freeze) bool {
		return !t.Before(f.From.Time) && t.Before(f.Until.Time)
	})
	if i < 0 {
		return nil
	}
	return &p.freezes[i]
}

// nextWindow returns the first moment from a time on at which some window is open, or zero.
func (p *Policy) nextWindow(from time.Time) (first time.Time) {
	if !p.windowed {
		return from
	}
	for _, w := range p.windows {
		opens := w.nextOpen(from)
		if opens.IsZero() {
			continue
		}
		if first.IsZero() || opens.Before(first) {
			first = opens
		}
	}
	return first
}
