package chaos

import "context"

// labelHome is on the member that the apps homing and overflow prefer.
const labelHome = "chaos.flotilla.dev/home"

// moveHome has the apps prefer another member, to which they then fail back.
func (r *run) moveHome(ctx context.Context) error {
	old, home := r.app(overflowApp).holder, pick(r, r.members)
	if home == old {
		return errNoTarget
	}
	r.note("move the home from %s to %s", old, home)
	r.audit.ask(scaling, overflow, r.members, r.next())
	r.app(overflowApp).holder = home
	r.app(homingApp).members = []string{home}
	if err := r.label(ctx, old, labelHome, ""); err != nil {
		return err
	}
	return r.label(ctx, home, labelHome, "true")
}
