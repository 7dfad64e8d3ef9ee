package git

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// A search goes back a few generations first, since most questions are about a recent commit.
const (
	fewGenerations  = 50
	mostGenerations = 10_000
)

// ErrTooFar is the error of a search that has found nothing, and has not reached the start of the history.
var ErrTooFar = fmt.Errorf("the commit is not within %d generations", mostGenerations)

var abbreviationSyntax = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// IsAncestor reports whether a commit is the descendant, or comes before it. The ancestor may be abbreviated to seven
// digits or more, and need not exist. With its full ID, only the commits between the two are transferred.
// The answer for two commits never changes, so it can be kept.
func (r *Remote) IsAncestor(ctx context.Context, ancestor, descendant string) (bool, error) {
	ancestor = strings.ToLower(ancestor)
	descendant = strings.ToLower(descendant)
	if !abbreviationSyntax.MatchString(ancestor) || !checkout.IsCommit(descendant) {
		return false, checkout.Faultf("a commit must be given as 7 to 40 hexadecimal digits")
	}
	if strings.HasPrefix(descendant, ancestor) {
		return true, nil
	}
	found, err := r.search(ctx, ancestor, descendant, fewGenerations)
	if errors.Is(err, ErrTooFar) {
		return r.search(ctx, ancestor, descendant, mostGenerations)
	}
	return found, err
}

func (r *Remote) search(ctx context.Context, ancestor, descendant string, generations int) (found bool, _ error) {
	request := packRequest{want: descendant, depth: generations, onlyCommits: true}
	if checkout.IsCommit(ancestor) {
		request.have = ancestor
	}
	err := r.talk(ctx, func(s *session) error {
		stream, cutOff, err := s.requestPack(request)
		if err != nil {
			return err
		}
		p := newPack(s.limits, nil, true)
		if err := p.read(s.ctx, stream); err != nil {
			return err
		}
		found, err = walk(p, ancestor, parseID(descendant), cutOff)
		return err
	})
	return found, err
}

// walk follows parents from a commit. A commit that the pack lacks is beyond where the history was cut off, or else
// it comes before the ancestor, and so cannot lead to it.
func walk(p *pack, ancestor string, from objectID, cutOff map[string]bool) (bool, error) {
	var undecided error
	seen := map[objectID]bool{from: true}
	for queue := []objectID{from}; len(queue) > 0; queue = queue[1:] {
		c, err := p.commit(queue[0])
		if err != nil {
			return false, err
		}
		if c == nil {
			continue
		}
		for _, parent := range c.parents {
			if strings.HasPrefix(parent.String(), ancestor) {
				return true, nil
			}
			if cutOff[queue[0].String()] {
				undecided = ErrTooFar
			}
			if !seen[parent] {
				seen[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	return false, undecided
}
