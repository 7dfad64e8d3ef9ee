package chaos

import "testing"

func TestTheAuditFindsEachBrokenRule(t *testing.T) {
	put := func(member string, k key, uid, value string, ready bool) write {
		return write{place: place{member, k}, uid: uid, value: value, ofApp: true, ready: ready, secret: value}
	}
	gone := func(w write) write {
		w.deleted = true
		return w
	}
	migrated, alone := put("one", migration, "job", "v1", true), put("one", single, "here", "v1", true)
	for name, test := range map[string]struct {
		prepare func(*audit)
		writes  []write
		claim   *version
		want    string
	}{
		"waves in order":         {writes: []write{migrated, gone(migrated), put("one", api, "a", "v1", true), put("one", after, "b", "v1", false)}},
		"a wave too early":       {writes: []write{migrated, put("one", api, "a", "v1", false), put("one", after, "b", "v1", false)}, want: "came before"},
		"after an older Job":     {writes: []write{migrated, put("one", api, "a", "v2", false)}, want: "came before"},
		"after another's Job":    {writes: []write{migrated, put("two", api, "a", "v1", false)}, want: "came before"},
		"a Job twice":            {writes: []write{migrated, gone(migrated), put("one", migration, "again", "v1", false)}, want: "ran again"},
		"a Job that was cut off": {writes: []write{put("one", migration, "first", "v1", false), migrated}},
		"a password put back":    {writes: []write{put("one", password, "a", "x", false), put("one", password, "b", "x", false), put("two", password, "c", "y", false)}},
		"a new password":         {writes: []write{put("one", password, "a", "x", false), put("one", password, "a", "y", false)}, want: "has changed"},
		"moved":                  {writes: []write{alone, put("two", single, "there", "v1", true), gone(alone)}},
		"deleted before it runs": {writes: []write{alone, put("two", single, "there", "v1", false), gone(alone)}, want: "was deleted"},
		"deleted by the run":     {prepare: func(a *audit) { a.doomed["here"] = true }, writes: []write{alone, gone(alone)}},
		"older than the gate":    {prepare: func(a *audit) { a.gates["one"] = gate{freeze, 1} }, writes: []write{migrated}},
		"past a gate":            {prepare: func(a *audit) { a.gates["one"] = gate{freeze, 0} }, writes: []write{migrated}, want: "closed gate"},
		"a stand-in in a freeze": {prepare: func(a *audit) { a.gates["one"] = gate{freeze, 0} }, writes: []write{alone}},
		"a stand-in, unapproved": {prepare: func(a *audit) { a.gates["one"] = gate{approval, 0} }, writes: []write{alone}, want: "closed gate"},
		"approved":               {prepare: func(a *audit) { a.gates["one"], a.permits[permit{"one", "v1"}] = gate{approval, 0}, true }, writes: []write{migrated}},
		"Ready":                  {writes: []write{alone}, claim: &version{alone.place, "v1"}},
		"Ready too soon":         {writes: []write{alone, put("one", single, "here", "v2", false)}, claim: &version{alone.place, "v2"}, want: "never ran"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit()
			if test.prepare != nil {
				test.prepare(a)
			}
			for _, w := range test.writes {
				a.see(w)
			}
			if test.claim != nil {
				a.claim(*test.claim)
			}
			expect(t, a.verdict(), test.want)
		})
	}
}
