package git

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

func TestEachKindOfRefResolvesWithoutAFetch(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, f *fixture) {
		_, err := f.remote().Resolve(t.Context(), checkout.Ref{})
		wantFault(t, err, "has no default branch")

		first := f.commit(sources.Files{"a": "1"})
		f.git("tag", "--annotate", "-m", "release", "v1.10.0")
		f.git("branch", "both")
		f.git("update-ref", "refs/pull/7/head", first)
		second := f.commit(sources.Files{"a": "2"})
		for _, tag := range []string{"v1.9.0", "1.11.0-rc.1", "v2.0.0", "20240115", "both"} {
			f.git("tag", tag)
		}
		for ref, want := range map[checkout.Ref]checkout.Target{
			{}:                               {ID: second, Name: "refs/heads/main"},
			{Branch: "both"}:                 {ID: first, Name: "refs/heads/both"},
			{Tag: "v1.10.0"}:                 {ID: first, Name: "refs/tags/v1.10.0"},
			{Version: "1.x"}:                 {ID: first, Name: "refs/tags/v1.10.0"},
			{Version: ">=1"}:                 {ID: second, Name: "refs/tags/v2.0.0"},
			{Name: "refs/pull/7/head"}:       {ID: first, Name: "refs/pull/7/head"},
			{Name: "main"}:                   {ID: second, Name: "refs/heads/main"},
			{Commit: strings.ToUpper(first)}: {ID: first},
		} {
			if got, err := f.remote().Resolve(t.Context(), ref); got != want || err != nil {
				t.Errorf("%+v: got %+v, %v; want %+v", ref, got, err, want)
			}
		}
		for ref, want := range map[checkout.Ref]string{
			{Branch: "mai"}:   "has no branch mai",
			{Version: "^3"}:   "no tag is a version in the range ^3",
			{Name: "both"}:    "has both refs/heads/both and refs/tags/both",
			{Branch: "a\nb"}:  "a name that Git does not allow",
			{Commit: "3f2a1"}: "all its 40 digits",
			{Name: "3f2a1b7"}: "all its 40 digits",
		} {
			_, err := f.remote().Resolve(t.Context(), ref)
			wantFault(t, err, want)
		}
		if f.server.Fetches() != 0 {
			t.Errorf("resolving has fetched %d packs", f.server.Fetches())
		}
		// Only the annotated tag names this commit now.
		f.git("branch", "--delete", "both")
		f.git("update-ref", "-d", "refs/pull/7/head")
		fetched, err := f.remote().Fetch(t.Context(), checkout.Target{ID: first}, nil)
		f.check(err)
		if got := filesOf(t, fetched.Tree)["a"]; got != "1" {
			t.Errorf("the tag has %q", got)
		}
		_, err = f.remote().Fetch(t.Context(), checkout.Target{ID: strings.Repeat("12", 20)}, nil)
		wantFault(t, err, "has no commit 1212")
	})
}

func TestALaterFetchTransfersOnlyWhatHasChanged(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, f *fixture) {
		want := sources.Files{"empty": "", "grüß.yaml": "a: b\n", "link": sources.Link("apps/0"), "apps.txt": "x"}
		for i := range 30 {
			want[fmt.Sprintf("apps/%d/similar.yaml", i)] = numbered("key", 500+i)
			want[fmt.Sprintf("apps/%d/random", i)] = rand.Text() + rand.Text() + rand.Text()
		}
		first := f.commit(want)
		held := f.fetch(nil)
		original := maps.Clone(want)
		expect := func(what string, fetched *checkout.Checkout, want sources.Files) {
			t.Helper()
			if diff := cmp.Diff(want, filesOf(t, fetched.Tree)); diff != "" {
				t.Errorf("%s: %s", what, diff)
			}
			if fetched != held && fetched.Transferred > 800 {
				t.Errorf("%s took %d bytes, and the first fetch %d", what, fetched.Transferred, held.Transferred)
			}
		}
		expect("the first fetch", held, want)

		// A commit lies between the held one and the wanted one.
		f.commit(sources.Files{"empty": sources.Removed})
		delete(want, "empty")
		want["apps/7/similar.yaml"] += "more: 1\n"
		f.commit(want)
		later := f.fetch(held)
		expect("a later commit", later, want)
		if later.Tree.Find("apps/8") != held.Tree.Find("apps/8") {
			t.Error("a folder that has not changed is held twice")
		}

		f.git("reset", "--hard", first)
		expect("a forced push back", f.fetch(later), original)
		f.git("reflog", "expire", "--expire=now", "--all")
		f.git("gc", "--quiet", "--prune=now")
		if diff := cmp.Diff(original, filesOf(t, f.fetch(later).Tree)); diff != "" {
			t.Errorf("once the server has forgotten the held commit: %s", diff)
		}
	})
}

func TestACommitsAuthorAndSubjectAreOneHarmlessLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("ab", 20)+",vendor")
	f.git("commit", "--author", "Zoë \x1b[31m <zoe@example.com>", "-m", "Fix \u202eit "+strings.Repeat("é", 300)+"\n\nBody")
	got := f.fetch(nil)
	if got.Author != `Zoë \u001b[31m` || !strings.HasPrefix(got.Subject, `Fix \u202eit éé`) || len(got.Subject) > 203 {
		t.Errorf("got %q and %q", got.Author, got.Subject)
	}
	if age := time.Since(got.Time); age < 0 || age > time.Hour {
		t.Errorf("it was made at %s", got.Time)
	}
	if kind := filesOf(t, got.Tree)["vendor"]; kind != "(submodule)" {
		t.Errorf("the submodule is %q", kind)
	}
}

func TestALargeFileIsInNobodysWay(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.options.Limits.File = 20_000
	var held *checkout.Checkout
	// Git sends each version as a delta against the one before, which the client has not kept.
	for _, lines := range []int{2000, 2001, 1000} {
		text := numbered("key", lines)
		f.commit(sources.Files{"large": text, "small": "a"})
		if len(text) > 20_000 {
			text = "(oversized)"
		}
		held = f.fetch(held)
		if diff := cmp.Diff(sources.Files{"large": text, "small": "a"}, filesOf(t, held.Tree)); diff != "" {
			t.Errorf("with %d lines: %s", lines, diff)
		}
	}
}

func TestARepositoryPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(sources.Files{"a/b/c/d": numbered("key", 1000), "e": "e"})
	for want, lower := range map[string]func(*checkout.Limits){
		"as it is sent":            func(l *checkout.Limits) { l.Transfer = 1000 },
		"unpacks to more than":     func(l *checkout.Limits) { l.Unpacked = 1000 },
		"of memory":                func(l *checkout.Limits) { l.Memory = 2000 },
		"more than 4 files":        func(l *checkout.Limits) { l.Entries = 4 },
		"more than 3 deep":         func(l *checkout.Limits) { l.Depth = 3 },
		"list of its branches and": func(l *checkout.Limits) { l.Refs = 10 },
	} {
		f.options.Limits = checkout.DefaultLimits()
		lower(&f.options.Limits)
		_, err := f.tryFetch(nil)
		wantFault(t, err, want)
	}
}

func TestAncestryIsFoundAcrossMergesAndDeniedAcrossBranches(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, f *fixture) {
		root := f.commit(sources.Files{"a": "1"})
		f.git("switch", "--create", "merged")
		merged := f.commit(sources.Files{"b": "1"})
		f.git("switch", "--create", "unmerged")
		unmerged := f.commit(sources.Files{"c": "1"})
		f.git("switch", "main")
		f.commit(sources.Files{"a": "2"})
		f.git("merge", "--no-edit", "merged")
		tip := f.extend(2 * fewGenerations)
		for _, c := range []struct {
			ancestor, descendant string
			want                 bool
		}{
			{tip, tip, true},
			{root, tip, true},
			{merged[:8], tip, true},
			{tip, merged, false},
			{unmerged, tip, false},
			{strings.Repeat("12", 20), tip, false},
		} {
			if got, err := f.remote().IsAncestor(t.Context(), c.ancestor, c.descendant); got != c.want || err != nil {
				t.Errorf("%s before %s: got %t, %v", c.ancestor, c.descendant, got, err)
			}
		}
	})
}

func TestASearchForAnAncestorIsBounded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.git("config", "uploadpack.allowFilter", "true")
	root := f.commit(sources.Files{"a": "1"})
	tip := f.extend(mostGenerations + 1)
	_, err := f.remote().IsAncestor(t.Context(), root, tip)
	wantError(t, err, ErrTooFar.Error())
	if found, err := f.remote().IsAncestor(t.Context(), f.git("rev-parse", "main~9000"), tip); !found || err != nil {
		t.Errorf("within the bound: got %t, %v", found, err)
	}
}

// extend adds many commits to main, and returns the last.
func (f *fixture) extend(commits int) string {
	const commit = "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 0\n"
	var input strings.Builder
	for i := range commits {
		fmt.Fprintf(&input, commit, time.Now().Unix())
		if i == 0 {
			input.WriteString("from refs/heads/main^0\n")
		}
	}
	_, err := f.repository.GitWithInput(input.String(), "fast-import", "--quiet")
	f.check(err)
	return f.git("rev-parse", "main")
}
