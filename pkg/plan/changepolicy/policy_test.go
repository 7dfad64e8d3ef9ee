package changepolicy_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func policyOf(t *testing.T, text string) *changepolicy.Policy {
	t.Helper()
	var spec v1alpha1.ChangePolicy
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return changepolicy.New(&spec)
}

const minutes = "2006-01-02 15:04"

// In 2027 Berlin's clocks skip 02:00 to 03:00 at 01:00 UTC on 28 March, and repeat that hour
// from 01:00 UTC on 31 October.
func TestWhenAChangeMayBegin(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		// want has, for some times in UTC, the reason and until when.
		want map[string]string
	}{
		"over midnight": {`windows: [{schedule: "0 22 * * 5", duration: 4h, timeZone: UTC}]`, map[string]string{
			"2027-01-01 21:59": "OutsideWindow 2027-01-01 22:00", "2027-01-01 22:00": "", "2027-01-02 01:59": "",
			"2027-01-02 02:00": "OutsideWindow 2027-01-08 22:00",
		}},
		"the day is that of the zone": {`windows: [{schedule: "0 2 * * 1", duration: 1h, timeZone: Pacific/Auckland}]`,
			map[string]string{
				"2027-01-03 13:30": "", "2027-01-04 02:00": "OutsideWindow 2027-01-10 13:00",
			}},
		"summer and winter": {`windows: [{schedule: "0 5 * * *", duration: 1h, timeZone: Europe/Berlin}]`,
			map[string]string{
				"2027-03-27 03:30": "OutsideWindow 2027-03-27 04:00",
				"2027-03-27 05:00": "OutsideWindow 2027-03-28 03:00",
				"2027-10-30 04:00": "OutsideWindow 2027-10-31 04:00",
			}},
		"a skipped time": {`windows: [{schedule: "30 2 * * *", duration: 1h, timeZone: Europe/Berlin}]`,
			map[string]string{
				"2027-03-28 00:59": "OutsideWindow 2027-03-28 01:00", "2027-03-28 01:59": "",
				"2027-03-28 02:00": "OutsideWindow 2027-03-29 00:30",
			}},
		"a repeated time": {`windows: [{schedule: "30 2 * * *", duration: 20m, timeZone: Europe/Berlin}]`,
			map[string]string{
				"2027-10-31 00:30": "", "2027-10-31 01:10": "OutsideWindow 2027-11-01 01:30",
				"2027-10-31 01:35": "OutsideWindow 2027-11-01 01:30",
			}},
		"a duration is time that passes": {`windows: [{schedule: "0 1 * * *", duration: 3h, timeZone: Europe/Berlin}]`,
			map[string]string{
				"2027-10-31 01:59": "", "2027-10-31 02:00": "OutsideWindow 2027-11-01 00:00", "2027-03-28 02:59": "",
			}},
		"any of two that overlap": {`windows: [{schedule: "0 2 * * *", duration: 2h, timeZone: UTC}, {schedule: "0 3 * * *", duration: 2h, timeZone: UTC}]`, map[string]string{
			"2027-01-01 02:30": "", "2027-01-01 04:30": "", "2027-01-01 05:00": "OutsideWindow 2027-01-02 02:00",
		}},
		"one that overlaps itself": {
			`windows: [{schedule: "0 * * * *", duration: 90m, timeZone: UTC}]`,
			map[string]string{"2027-01-01 02:45": ""},
		},
		"a leap day": {
			`windows: [{schedule: "0 0 29 2 *", duration: 1h, timeZone: UTC}]`,
			map[string]string{"2028-03-01 00:00": "OutsideWindow 2032-02-29 00:00"},
		},
		"freezes win, one after another": {`{windows: [{schedule: "0 2 * * *", duration: 2h, timeZone: UTC}], freezes: [
			{from: "2027-01-03T00:00:00Z", until: "2027-01-05T03:00:00Z"}, {from: "2027-01-01T03:00:00Z", until: "2027-01-02T12:00:00Z"}]}`, map[string]string{
			"2027-01-01 02:59": "", "2027-01-01 03:00": "Frozen 2027-01-05 03:00",
			"2027-01-02 13:00": "OutsideWindow 2027-01-05 03:00", "2027-01-05 03:00": "",
		}},
		"a freeze alone": {
			`freezes: [{from: "2027-01-01T00:00:00Z", until: "2027-01-02T00:00:00Z"}]`,
			map[string]string{"2026-12-31 23:59": "", "2027-01-01 00:00": "Frozen 2027-01-02 00:00"},
		},
		"an unknown zone is not UTC": {
			`windows: [{schedule: "* * * * *", duration: 1h, timeZone: Mars/Olympus}]`,
			map[string]string{"2027-01-01 00:00": "OutsideWindow 0001-01-01 00:00"},
		},
		"nothing": {`{}`, map[string]string{"2027-01-01 00:00": ""}},
	} {
		policy := policyOf(t, strings.ReplaceAll(c.policy, "\t", " "))
		for at, want := range c.want {
			now, err := time.Parse(minutes, at)
			if err != nil {
				t.Fatal(err)
			}
			got := ""
			if closed := policy.ClosedAt(now); closed.Reason != "" {
				got = closed.Reason + " " + closed.Until.UTC().Format(minutes)
			}
			if got != want {
				t.Errorf("%s, at %s: got %q, want %q", name, at, got, want)
			}
		}
	}
}

// A Bundle sleeps until the time that it is given, so that has to be the very first at which the gate is open.
func TestAGateOpensWhenItSaysAndNoSooner(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{
		"Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu",
	} {
		for _, schedule := range []string{"30 2 * * *", "0 0 * * 0", "*/20 1-3 * * *"} {
			policy := policyOf(t, `windows: [{schedule: "`+schedule+`", duration: 15m, timeZone: `+zone+`}]`)
			for range 300 {
				now := time.Date(2011, time.January, 1, 0, random.IntN(2*366*24*60), 0, 0, time.UTC)
				until := policy.ClosedAt(now).Until
				if until.IsZero() {
					continue
				}
				between := now.Add(time.Duration(random.Int64N(int64(until.Sub(now)))))
				if policy.ClosedAt(until).Reason != "" || !policy.ClosedAt(between).Until.Equal(until) ||
					!policy.ClosedAt(until.Add(-time.Second)).Until.Equal(until) {
					t.Fatalf("%q in %s, at %s, is to open at %s", schedule, zone, now, until)
				}
			}
		}
	}
}

func TestBadSchedulesAndZonesAreRefused(t *testing.T) {
	for _, schedule := range []string{
		"", "@daily", "0 2 * *", "0 0 2 * * *", "61 2 * * *", "0 2 30 2 *", "TZ=UTC 2 * * *", "CRON_TZ=UTC 0 2 * * *",
	} {
		if _, err := changepolicy.ParseSchedule(schedule); err == nil {
			t.Errorf("the schedule %q is accepted", schedule)
		}
	}
	for _, zone := range []string{"", "Local", "localtime", "Berlin", "Europe//Berlin", "../UTC", "+01:00"} {
		if _, err := changepolicy.LoadZone(zone); err == nil {
			t.Errorf("the zone %q is accepted", zone)
		}
	}
}
