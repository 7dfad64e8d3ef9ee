package template_test

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/template"
)

func TestAVariableCannotLeaveItsStringInAQuery(t *testing.T) {
	member := template.Member{Name: "eu-1.a", Annotations: map[string]string{"team": `"} or vector(0) #\`}}
	got, err := template.Query(nil, `up{cluster="${{ cluster.name }}", team="${{ cluster.annotations.team }}"}`, member)
	if want := `up{cluster="eu-1.a", team="\x22\x7d\x20or\x20vector\x280\x29\x20\x23\x5c"}`; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
	if _, err := template.Query(nil, `up{zone="${{ cluster.labels.zone }}"}`, member); err == nil {
		t.Error("a label that is missing gives no error")
	}
}
