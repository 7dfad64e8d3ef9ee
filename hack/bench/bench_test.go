package main

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
)

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-only burst,nothing":        `-only: "nothing"`,
		"-rounds 0":                  "-rounds",
		"-objects 0":                 "-objects",
		"-manifests no-such-folder":  "-manifests",
		"burst":                      `"burst" is not a flag`,
		"scale -members 5 -count 10": "-count",
		"git -only burst":            `"burst" is none of argocd, folders`,
	} {
		if _, _, err := parseFlags(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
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

func TestAComparisonPairsTheMediansOfTheSameFigures(t *testing.T) {
	sideOf := func(name string, rounds ...[]float64) *side {
		s := &side{name: name}
		for _, values := range rounds {
			r := &report{row: "burst"}
			for _, value := range values {
				r.limit("peak", value, 0, "%.0f")
			}
			s.reports = append(s.reports, r)
		}
		return s
	}
	earlier := sideOf("old", []float64{10, 10, 0}, []float64{30, 10, 0})
	today := sideOf("new", []float64{10, 12, 0, 5})
	var out strings.Builder
	if err := printComparison(&out, earlier, today); err != nil {
		t.Fatal(err)
	}
	want := "ROW WORK old CHECKOUT RATIO burst peak 20 10 0.50 burst peak 10 12 1.20 WORSE " +
		"burst peak 0 0 1.00 burst peak n/a 5 n/a"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRequestsAreCountedByVerbAndResource(t *testing.T) {
	series := func(code int, verb, resource string, count int) string {
		const format = `apiserver_request_total{code="%d",resource=%q,subresource="",verb=%q,version="v1"} %d`
		return fmt.Sprintf(format+"\n", code, resource, verb, count)
	}
	before := requestCounts{"GET leases": 7, "GET nodes": 1}
	after := requestCounts{}
	after.add(series(200, "GET", "leases", 8) + series(200, "GET", "nodes", 1))
	after.add(series(201, "POST", "events", 2) + series(409, "POST", "events", 3))
	if got, want := after.since(before), "5 POST events, 1 GET leases"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
