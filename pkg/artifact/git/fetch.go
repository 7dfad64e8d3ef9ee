package git

import (
	"context"
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// Fetch returns the files of a commit, without its history. Only what differs from held is transferred, whether or
// not that is an ancestor, and the two trees share the rest.
func (r *Remote) Fetch(
	ctx context.Context, target checkout.Target, held *checkout.Checkout,
) (*checkout.Checkout, error) {
	if !checkout.IsCommit(target.ID) {
		return nil, checkout.Faultf("a commit must be given with all its 40 digits")
	}
	if held != nil && held.ID == target.ID {
		return held, nil
	}
	fetched, err := r.fetch(ctx, target.ID, held)
	if held != nil && errors.Is(err, errIncomplete) {
		// The server has built on something that the client never kept, such as a file that was too large.
		return r.fetch(ctx, target.ID, nil)
	}
	return fetched, err
}

func (r *Remote) fetch(ctx context.Context, id string, held *checkout.Checkout) (*checkout.Checkout, error) {
	request := packRequest{want: id, depth: 1}
	var index map[objectID]*tree.Node
	if held != nil {
		request.have = held.ID
		index = indexNodes(held.Tree, make(map[objectID]*tree.Node, held.Tree.Totals().Entries))
	}
	p := newPack(r.options.Limits, index, false)
	fetched := &checkout.Checkout{ID: id}
	hasAsked := false
	err := r.talk(ctx, func(s *session) error {
		hasAsked = true
		stream, _, err := s.requestPack(request)
		if err != nil {
			return err
		}
		if err := p.read(s.ctx, stream); err != nil {
			return err
		}
		fetched.Transferred = stream.offset()
		// This is done within the conversation, so that a large fetch still has its turn.
		return fill(fetched, p)
	})
	if hasAsked && errors.Is(err, errEnded) {
		// The answer has ended before the first packet of its pack.
		return nil, errCutShort
	}
	if err != nil {
		return nil, err
	}
	return fetched, nil
}

// fill gives a checkout what a pack has of its commit.
func fill(fetched *checkout.Checkout, p *pack) error {
	// After a gap, a loose delta may be one whose base was too large. Otherwise its base should have been there.
	if p.hasLooseDeltas() && (!p.hasGaps || p.held != nil) {
		return errIncomplete
	}
	id := parseID(fetched.ID)
	c, err := p.commit(id)
	switch {
	case err != nil:
		return err
	case c == nil && p.find(id) != nil:
		return checkout.Faultf("%s is not a commit", id)
	case c == nil:
		return errIncomplete
	}
	fetched.Author = c.author
	fetched.Subject = c.subject
	fetched.Time = c.time
	fetched.Tree, err = assemble(p, c.tree)
	return err
}
