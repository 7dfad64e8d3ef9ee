package golden

import (
	"slices"
	"testing"
)

type inner struct {
	Count  int
	Cached string `json:"-"`
}

type outer struct {
	Name  string
	Items map[string][]*inner
}

func TestAFieldThatNoValueHasIsFoundAtAnyDepth(t *testing.T) {
	filled := &outer{}
	Fill(t, filled)
	hollow := &outer{Items: map[string][]*inner{"a": {{}}}}
	for _, c := range []struct {
		values []any
		want   []string
	}{
		{[]any{filled}, nil},
		{[]any{&outer{Name: "a"}}, []string{"outer.Items"}},
		{[]any{hollow}, []string{"inner.Count", "outer.Name"}},
		{[]any{hollow, &outer{Name: "a"}}, []string{"inner.Count"}},
	} {
		if got := unsetFields(c.values); !slices.Equal(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}
