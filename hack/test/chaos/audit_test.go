package chaos

import "testing"

// event is one thing in a history: a write, or something that the run or the hub does.
type event func(*audit)

// histories are histories by name, each with a part of the one violation that it has, or "" if it has none.
type histories map[string]struct {
	events []event
	want   string
}

func (all histories) judge(t *testing.T) {
	for name, history := range all {
		t.Run(name, func(t *testing.T) {
			a := newAudit([]string{"one", "two"})
			for _, happen := range history.events {
				happen(a)
			}
			expect(t, a.verdict(), history.want)
		})
	}
}

// object returns an object of an app called "app", whose UID is its place.
func object(member string, k key, value string) write {
	p := place{member, k}
	return write{place: p, uid: p.String(), value: value, ofApp: true, app: "app"}
}

func (w write) withUID(uid string) write {
	w.uid = uid
	return w
}

func (w write) withSecret(content string) write {
	w.secret = content
	return w
}

func (w write) withUndeclared(value string) write {
	w.undeclared = value
	return w
}

func (w write) withReplicas(available, replicas int64) write {
	w.available, w.replicas = available, replicas
	return w
}

func put(w write) event { return func(a *audit) { a.see(w) } }

func runs(w write) event {
	w.ready = true
	return put(w)
}

func gone(w write) event {
	w.deleted = true
	return put(w)
}

func closes(member, kind string, serial int) event {
	return func(a *audit) { a.gates[member] = gate{kind: kind, serial: serial} }
}

func asks(c class, w write, serial int) event {
	return func(a *audit) { a.ask(c, w.key, []string{w.member}, serial) }
}

func approvesRevision(member, value string) event {
	return func(a *audit) { a.approveRevision(delivery{member, "app"}, listing{key{}: value}) }
}

func approvesRest(member string, serial int) event {
	return func(a *audit) { a.approveRest(delivery{member, "app"}, serial) }
}

var restores, rests event = (*audit).restore, (*audit).beginRound

func TestWavesComeInOrderAndReadyIsTrue(t *testing.T) {
	job, first := object("one", migration, "v1"), object("one", api, "v1")
	last := object("one", after, "v1")
	claims := func(w write) event { return func(a *audit) { a.claim(version{w.place, w.value}) } }
	histories{
		"waves in order":      {[]event{runs(job), gone(job), runs(first), put(last)}, ""},
		"a wave too early":    {[]event{runs(job), put(first), put(last)}, "came before"},
		"after an older Job":  {[]event{runs(job), put(object("one", api, "v2"))}, "came before"},
		"after another's Job": {[]event{runs(job), put(object("two", api, "v1"))}, "came before"},
		"Ready":               {[]event{runs(job), runs(first), claims(first)}, ""},
		"Ready too soon":      {[]event{runs(job), put(first), claims(first)}, "never ran"},
	}.judge(t)
}

func TestOnlyWhatACommitHasDroppedMayBeDeleted(t *testing.T) {
	file := object("one", key{configMap, "g1"}, "v1")
	dooms := func(a *audit) { a.doomed[file.uid] = true }
	in := func(folder string) *commit { return &commit{entries: map[key]entry{file.key: {folder: folder}}} }
	left, right, without := in(leftApp), in(rightApp), &commit{}
	push := func(from, to *commit) event {
		return func(a *audit) { a.askForPrunes(from, to, []string{file.member}, 2) }
	}
	const wanted = "although it was wanted"
	histories{
		"dropped":                     {[]event{put(file), push(left, without), gone(file)}, ""},
		"never dropped":               {[]event{put(file), push(left, left), gone(file)}, wanted},
		"dropped in an earlier round": {[]event{push(left, without), push(without, left), rests, put(file), gone(file)}, wanted},
		"moved":                       {[]event{put(file), push(left, right), gone(file)}, wanted},
		"moved back":                  {[]event{put(file), push(left, right), push(right, left), gone(file)}, wanted},
		"deleted by the run":          {[]event{put(file), dooms, gone(file)}, ""},
	}.judge(t)
}

func TestALeaderThatWakesMayNotWrite(t *testing.T) {
	anchor := object("one", anchorOf(leftApp), "v2")
	wakes := func(a *audit) { a.still = map[place]bool{anchor.place: true} }
	histories{
		"silent": {[]event{put(anchor), wakes, put(object("one", tuned, "v1"))}, ""},
		"writes": {[]event{put(anchor), wakes, put(object("one", anchor.key, "v1"))}, "after the paused leader woke"},
	}.judge(t)
}

func TestOnlyWhatWasApprovedPassesAGate(t *testing.T) {
	shut, approves := closes("one", approval, 1), approvesRest("one", 2)
	old, next := object("one", leaving, "v1"), object("one", leaving, "v2")
	host, standIn := object("one", copied, "v2"), object("one", single, "v2")
	clean := object("one", tuned, "v1")
	marked := clean.withUndeclared("v2")
	idle := object("one", pinned, "v1")
	scaled := idle.withReplicas(0, 1)
	histories{
		"older than the gate":      {[]event{shut, put(old)}, ""},
		"a revision":               {[]event{shut, put(next)}, "unapproved revision"},
		"in maintenance":           {[]event{closes("one", maintenance, 1), put(next)}, "unapproved revision"},
		"an approved revision":     {[]event{shut, approvesRevision("one", "v2"), put(next)}, ""},
		"approved for another":     {[]event{shut, approvesRevision("two", "v2"), put(next)}, "unapproved revision"},
		"a stand-in in a freeze":   {[]event{closes("one", freeze, 1), put(standIn)}, ""},
		"a stand-in, not approved": {[]event{shut, put(standIn)}, "unapproved revision"},

		"a host value":                   {[]event{shut, put(host)}, "unapproved host values"},
		"a host value, with a revision":  {[]event{shut, approvesRevision("one", "v2"), put(host)}, "unapproved host"},
		"an approved host value":         {[]event{shut, approves, put(host)}, ""},
		"a host value after an approval": {[]event{shut, approvesRest("one", 1), put(host)}, "unapproved host values"},
		"a host value in maintenance":    {[]event{closes("one", maintenance, 1), put(host)}, ""},

		"a setting":           {[]event{put(marked), shut, put(clean)}, "unapproved settings"},
		"an approved setting": {[]event{put(marked), shut, approves, put(clean)}, ""},

		"scaling":                   {[]event{put(idle), shut, asks(scaling, idle, 2), put(scaled)}, "unapproved scaling"},
		"scaling that nobody asked": {[]event{put(idle), shut, approves, put(scaled)}, "unapproved scaling"},
		"scaling from before":       {[]event{put(idle), asks(scaling, idle, 1), shut, put(scaled)}, ""},
		"approved scaling":          {[]event{put(idle), shut, asks(scaling, idle, 2), approves, put(scaled)}, ""},

		"a removal":           {[]event{put(old), shut, asks(removal, old, 2), gone(old)}, "unapproved removal"},
		"an approved removal": {[]event{put(old), shut, asks(removal, old, 2), approves, gone(old)}, ""},

		"a restore that matches":  {[]event{put(old), shut, restores, put(old)}, ""},
		"a restore that is older": {[]event{put(next), shut, restores, put(old)}, "after a restore"},
		"an approved restore":     {[]event{put(next), shut, restores, approves, put(old)}, ""},
		"approved before a restore": {
			[]event{shut, approvesRevision("one", "v2"), restores, put(next)}, "after a restore",
		},
	}.judge(t)
}

func TestWorkLeavesOnlyOnceItRunsElsewhere(t *testing.T) {
	here, there := object("one", homing, "v1"), object("two", homing, "v1")
	alone := object("one", single, "v1")
	share := func(member string, available, replicas int64) event {
		return put(object(member, overflow, "v1").withReplicas(available, replicas))
	}
	histories{
		"moved":                  {[]event{runs(here), runs(there), gone(here)}, ""},
		"deleted before it runs": {[]event{runs(here), put(there), gone(here)}, "before it ran in another"},
		"the only copy":          {[]event{runs(alone), restores, gone(alone)}, "before it ran in another"},
		"replicas moved":         {[]event{share("one", 2, 2), share("two", 2, 2), share("one", 2, 0)}, ""},
		"some replicas moved":    {[]event{share("one", 2, 2), share("two", 1, 2), share("one", 2, 1)}, ""},
		"scaled down too soon":   {[]event{share("one", 2, 2), share("two", 1, 2), share("one", 2, 0)}, "left 1"},
		"both scaled down":       {[]event{share("one", 2, 2), share("two", 2, 0), share("one", 2, 0)}, "left 0"},
	}.judge(t)
}

func TestNoJobRunsAgainAndNoPasswordChanges(t *testing.T) {
	job, chartHook := object("one", migration, "v1"), object("one", hook, "v1")
	again, hookAgain := put(job.withUID("again")), put(chartHook.withUID("again"))
	drawn := object("one", password, "v1").withSecret("x")
	redrawn := put(drawn.withSecret("y"))
	goesOn := func(member, app string) event { return func(a *audit) { a.approveLoss(delivery{member, app}) } }
	histories{
		"a Job twice":            {[]event{runs(job), gone(job), again}, "ran again"},
		"a hook twice":           {[]event{runs(chartHook), gone(chartHook), hookAgain}, "ran again"},
		"a Job that was cut off": {[]event{put(job), gone(job), again}, ""},
		"a password put back":    {[]event{put(drawn), put(drawn.withUID("again"))}, ""},
		"another's password":     {[]event{put(drawn), put(object("two", password, "v1").withSecret("y"))}, ""},
		"a new password":         {[]event{put(drawn), redrawn}, "has changed"},

		"approved, the Job gone":      {[]event{runs(job), gone(job), goesOn("one", wavesApp), again}, ""},
		"approved, the Job there":     {[]event{runs(job), goesOn("one", wavesApp), gone(job), again}, "ran again"},
		"approved for another":        {[]event{runs(job), gone(job), goesOn("two", wavesApp), again}, "ran again"},
		"approved, a hook":            {[]event{runs(chartHook), goesOn("one", chartApp), runs(chartHook), hookAgain}, ""},
		"approved, the password kept": {[]event{put(drawn), goesOn("one", chartApp), redrawn}, "has changed"},
	}.judge(t)
}

func TestProductionRunsOnlyWhatWasPromoted(t *testing.T) {
	const image = "1.1.3@sha256:a"
	release := releaseOf("v1", "1.1.2", image)
	publishes := func(a *audit) { a.images[image] = true }
	promotes := func(a *audit) { a.promote(release, 5) }
	one, two := runs(object("one", staging, release)), runs(object("two", staging, release))
	byHub, byPerson := put(object("three", automatic, release)), put(object("three", production, release))
	drains := func(member string) event { return closes(member, maintenance, 9) }
	histories{
		"promoted":               {[]event{publishes, one, two, byHub, promotes, byPerson}, ""},
		"promoted by nobody":     {[]event{publishes, one, two, byPerson}, "promoted by nobody"},
		"half tried":             {[]event{publishes, one, byHub}, "had not run in all"},
		"untried, by a person":   {[]event{publishes, promotes, byPerson}, "had not run in all"},
		"one in maintenance":     {[]event{publishes, drains("two"), one, byHub}, ""},
		"all in maintenance":     {[]event{publishes, drains("one"), drains("two"), byHub}, "had not run in all"},
		"a decoy":                {[]event{one}, "not to be followed"},
		"a version past a gate":  {[]event{publishes, closes("one", freeze, 2), one}, "unapproved revision"},
		"promoted past the gate": {[]event{publishes, one, two, closes("three", freeze, 4), promotes, byPerson}, "gate"},
	}.judge(t)
}

func TestPlantedDifferencesInAppsAreFound(t *testing.T) {
	a := &app{name: "app", members: []string{"one", "two"}, holder: "one", replicas: 1}
	holds, idle := object("one", pinned, "v1").withReplicas(1, 1), object("two", pinned, "v1")
	taken := idle
	taken.app = "other"
	for name, test := range map[string]struct {
		have []write
		want string
	}{
		"nothing":         {[]write{holds, idle}, ""},
		"lost":            {[]write{holds}, "missing"},
		"stale":           {[]write{holds, object("two", pinned, "v0")}, `has "v0"`},
		"not withdrawn":   {[]write{holds, idle, object("three", pinned, "v1")}, "left behind"},
		"not handed over": {[]write{holds, taken}, `belongs to "other"`},
		"an old setting":  {[]write{holds, idle.withUndeclared("v2")}, "undeclared field"},
		"not failed back": {[]write{holds.withReplicas(0, 0), idle.withReplicas(1, 1)}, "which one is to have"},
		"too few":         {[]write{holds.withReplicas(0, 0), idle}, "has 0 replicas, want 1"},
	} {
		t.Run(name, func(t *testing.T) {
			now := map[place]write{}
			for _, w := range test.have {
				now[w.place] = w
			}
			expect(t, appDifferences([]*app{a}, map[string]listing{"app": {pinned: "v1"}}, now), test.want)
		})
	}
}
