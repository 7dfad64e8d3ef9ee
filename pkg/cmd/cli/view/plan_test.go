package view

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func changeOf(name, value string) v1alpha1.ObjectPreview {
	return v1alpha1.ObjectPreview{
		ObjectReference: v1alpha1.ObjectReference{Kind: "ConfigMap", Namespace: "shop", Name: name},
		Action:          v1alpha1.ActionChange,
		Fields:          []v1alpha1.FieldChange{{Path: "/data/value", From: `"old"`, To: strconv.Quote(value)}},
	}
}

// planFor returns the plan of a Bundle with a hundred members, each of which gets some changes.
func planFor(changesIn func(member string) []v1alpha1.ObjectPreview) []Planned {
	preview := &v1alpha1.Preview{}
	for i := range 100 {
		member := fmt.Sprint("edge-", i)
		preview.Clusters = append(preview.Clusters, v1alpha1.ClusterPreview{
			Name: member, Change: v1alpha1.PlacementKeep, Objects: changesIn(member),
		})
	}
	return []Planned{{Ref: hub.Ref{Namespace: "shop", Name: "web"}, Preview: preview}, {Ref: hub.Ref{Name: "idle"}}}
}

func TestAPlanForAHundredMembersNamesEachChangeOnce(t *testing.T) {
	plan := planFor(func(member string) []v1alpha1.ObjectPreview {
		objects := []v1alpha1.ObjectPreview{changeOf("common", "edge-10"), changeOf("host", member+".example.com")}
		if member == "edge-7" {
			objects = append(objects, changeOf("special", "new"))
		}
		return objects
	})
	want := strings.ReplaceAll(`## Flotilla's plan for 'topic'

1 of 2 Bundles would change.

| Bundle | Members | Created | Changed | Deleted | Refused |
|---|--:|--:|--:|--:|--:|
| 'Bundle shop/web' | 100 | 0 | 3 | 0 | 0 |

### 'Bundle shop/web'

In **100 members**: 'edge-0, edge-1, edge-2, edge-3, edge-4, edge-5, edge-6, edge-7 and 92 more'

'''diff
~ change   ConfigMap shop/common
    data:
-     value: old
+     value: edge-10
~ change   ConfigMap shop/host
    data:
-     value: old
+     value: ${{ cluster.name }}.example.com
'''

In **1 member**: 'edge-7'

'''diff
~ change   ConfigMap shop/special
    data:
-     value: old
+     value: new
'''
`, "'", "`")
	want = strings.Replace(want, "Flotilla`s", "Flotilla's", 1)
	if got := Markdown(plan, "topic"); got != want {
		t.Errorf("the plan is\n%s", got)
	}
}

func TestAPlanThatIsTooLongFitsACommentAndSaysSo(t *testing.T) {
	count := 0
	got := Markdown(planFor(func(string) []v1alpha1.ObjectPreview {
		count++
		return []v1alpha1.ObjectPreview{changeOf("own", strings.Repeat("line\n", 3000+count))}
	}), "")
	if len(got) > 65536 || !strings.Contains(got, "This is not the whole plan") || !strings.Contains(got, "# This lacks") {
		t.Errorf("the plan has %d bytes, and ends in %q", len(got), got[len(got)-200:])
	}
}

func TestUsersTextStaysWithinCodeInMarkdown(t *testing.T) {
	const text = "x\n```\n````\n<img src=x> @owner | `a`"
	plan := planFor(func(string) []v1alpha1.ObjectPreview { return []v1alpha1.ObjectPreview{changeOf(text, text)} })
	plan[1] = Planned{Ref: hub.Ref{Name: text}, Failure: errors.New(text), Notes: []string{text}}
	const fence = "`````"
	inBlock := false
	for line := range strings.Lines(Markdown(plan, text)) {
		if strings.HasPrefix(line, fence) {
			inBlock = !inBlock
			continue
		}
		if inBlock {
			continue
		}
		for i, part := range strings.Split(line, fence) {
			if isOutside := i%2 == 0; isOutside && strings.ContainsAny(part, "<@") {
				t.Errorf("this line has text outside of code: %s", line)
			}
		}
		if strings.HasPrefix(line, "|") && strings.Count(line, "|") != 7 {
			t.Errorf("this row has other cells than the table: %s", line)
		}
	}
	if inBlock {
		t.Error("a code block is left open")
	}
}
