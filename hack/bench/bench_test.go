package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
)

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-only burst,nothing":        `-only: "nothing"`,
		"-objects 0":                 "-objects",
		"-manifests no-such-folder":  "-manifests",
		"burst":                      `"burst" is not a flag`,
		"scale -members 5 -count 10": "-count",
	} {
		rest, scale := strings.CutPrefix(args, "scale")
		if _, _, err := parseFlags(strings.Fields(rest), scale); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestAnObjectThatArrivesTwiceCountsOnce(t *testing.T) {
	var a arrivals
	expected := a.expect("mine", 2)
	for i, arrival := range [][2]string{{"eu-1", "mine"}, {"eu-1", "mine"}, {"eu-2", "other"}, {"eu-2", "mine"}} {
		a.saw(simulated.Arrival{Member: arrival[0], Name: "object", Labels: map[string]string{batchLabel: arrival[1]}})
		if done := !expected.last.IsZero(); done != (i == 3) {
			t.Errorf("after arrival %d, done is %t", i, done)
		}
	}
}

func TestTheReportJudgesMediansAndAdmitsWhatItLacks(t *testing.T) {
	var r report
	r.ratio("slow", times{9 * time.Second, time.Second, 3 * time.Second}, times{time.Second}, 2)
	r.limit("exact", 4, 4, "%.0f")
	r.limit("unknown", math.NaN(), 4, "%.0f")
	for i, want := range []string{"3.00\t≤ 2.0\tMISSED", "\tmet", "\tnot measured"} {
		if !strings.HasSuffix(r.results[i], want) {
			t.Errorf("%q does not end in %q", r.results[i], want)
		}
	}
}
