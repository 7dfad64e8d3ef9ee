package git

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

const (
	branches = "refs/heads/"
	tags     = "refs/tags/"
)

// nameSyntax has the characters that Git allows in the name of a ref.
var nameSyntax = regexp.MustCompile(`^[^\x00-\x20\x7f~^:?*\[\\]+$`)

// IsRefName reports whether a text can name a branch or a tag.
func IsRefName(text string) bool { return len(text) <= 512 && nameSyntax.MatchString(text) }

// Resolve returns the commit that a ref stands for. For the ID of a commit it sends no request.
func (r *Remote) Resolve(ctx context.Context, wanted checkout.Ref) (checkout.Target, error) {
	switch {
	case wanted.Digest != "":
		return checkout.Target{}, checkout.Faultf("a Git repository has commits, and no digests")
	case wanted.Commit != "" && !checkout.IsCommit(wanted.Commit):
		return checkout.Target{}, checkout.Faultf("a commit must be given with all its 40 digits")
	case wanted.Commit != "" || checkout.IsCommit(wanted.Name):
		return checkout.Target{ID: strings.ToLower(cmp.Or(wanted.Commit, wanted.Name))}, nil
	case wanted.Version != "":
		return r.resolveVersion(ctx, wanted.Version)
	case wanted.Branch != "":
		return r.resolveNames(ctx, "branch "+wanted.Branch, branches+wanted.Branch)
	case wanted.Tag != "":
		return r.resolveNames(ctx, "tag "+wanted.Tag, tags+wanted.Tag)
	case strings.HasPrefix(wanted.Name, "refs/"):
		return r.resolveNames(ctx, "ref "+wanted.Name, wanted.Name)
	case wanted.Name != "" && wanted.Name != "HEAD":
		what := "branch or tag " + wanted.Name
		if abbreviationSyntax.MatchString(wanted.Name) {
			what += ", and a commit must be given with all its 40 digits"
		}
		return r.resolveNames(ctx, what, branches+wanted.Name, tags+wanted.Name)
	}
	return r.resolveNames(ctx, "default branch", "HEAD")
}

// resolveNames looks for the one ref that has any of some full names. what describes it for messages.
func (r *Remote) resolveNames(ctx context.Context, what string, names ...string) (checkout.Target, error) {
	if !IsRefName(names[0]) {
		return checkout.Target{}, checkout.Faultf("the %s has a name that Git does not allow", checkout.Line(what))
	}
	found := map[string]ref{}
	err := r.talk(ctx, func(s *session) error {
		return s.eachRef(names, func(offered ref) {
			if slices.Contains(names, offered.name) {
				found[offered.name] = offered
			}
		})
	})
	if err != nil {
		return checkout.Target{}, err
	}
	if len(found) > 1 {
		return checkout.Target{}, checkout.Faultf("the repository has both %s; give the full name",
			strings.Join(names, " and "))
	}
	for _, only := range found {
		return targetOf(only)
	}
	return checkout.Target{}, checkout.Faultf("the repository has no %s", what)
}

func (r *Remote) resolveVersion(ctx context.Context, versions string) (checkout.Target, error) {
	highest, err := checkout.NewHighest(versions)
	if err != nil {
		return checkout.Target{}, err
	}
	var best ref
	err = r.talk(ctx, func(s *session) error {
		return s.eachRef([]string{tags}, func(offered ref) {
			tag, isTag := strings.CutPrefix(offered.name, tags)
			if isTag && highest.Offer(tag) {
				best = offered
			}
		})
	})
	if err != nil {
		return checkout.Target{}, err
	}
	if _, err := highest.Tag(); err != nil {
		return checkout.Target{}, err
	}
	return targetOf(best)
}

func targetOf(found ref) (checkout.Target, error) {
	if !checkout.IsCommit(found.commit) {
		return checkout.Target{}, errNotGit
	}
	name := checkout.Line(cmp.Or(found.branch, found.name))
	return checkout.Target{ID: strings.ToLower(found.commit), Name: name}, nil
}
