package bundle

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
)

func TestAResultCountsOnlyForTheWorkThatItWasReportedOn(t *testing.T) {
	d, owner, result := newDeliveries(), manifest.Owner{Name: "app"}, &assignment.Result{}
	to := func(member string, decided assignment.Tick) *assignment.Assignment {
		return &assignment.Assignment{Bundle: &assignment.Bundle{Owner: owner}, Member: &placement.Profile{Name: member, Ready: true}, DecidedAt: decided, Remove: true}
	}
	a, b, c := to("a", 1), to("b", 1), to("c", 1)
	d.replace(owner, []*assignment.Assignment{a, b, c, to("d", 1)})
	for i, reported := range []*assignment.Assignment{a, b, c} {
		if news, left, _ := d.setResult(assignment.Synced{Assignment: reported, Result: result}); !news || left != 3-i {
			t.Fatalf("after %d results: %t, with %d left", i+1, news, left)
		}
	}

	changed, dropped := d.replace(owner, []*assignment.Assignment{a, to("b", 1), to("c", 2), to("e", 2)})
	if len(changed) != 3 || fmt.Sprint(dropped) != "[d]" {
		t.Errorf("%d are sent again, and %v dropped", len(changed), dropped)
	}
	if news, _, _ := d.setResult(assignment.Synced{Assignment: c, Result: &assignment.Result{}}); news {
		t.Error("a late result of a replaced assignment is news")
	}
	for i, delivery := range d.of(owner) {
		if (delivery.Result != nil) != (i < 2) {
			t.Errorf("the result in %s is %v", delivery.Assignment.Member.Name, delivery.Result)
		}
	}
}
