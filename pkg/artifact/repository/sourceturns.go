package repository

import (
	"context"
	"net/url"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// SourceTurns makes the calls to the repositories of sources wait, as the fetches of charts do.
type SourceTurns struct{ turns *turns }

// NewSourceTurns returns turns that are apart from those of charts.
func NewSourceTurns() SourceTurns { return SourceTurns{newTurns()} }

// Enter waits until a Bundle may call a repository, and returns the options for that call.
func (t SourceTurns) Enter(
	ctx context.Context, owner manifest.Owner, repository *url.URL,
) (_ checkout.Options, leave func(), _ error) {
	p := place{share: owner.Share(), server: integration.Authority(repository)}
	leaveNamespace, err := t.turns.enterNamespace(ctx, p)
	if err != nil {
		return checkout.Options{}, nil, err
	}
	leaveServer, err := t.turns.enterServer(ctx, p)
	if err != nil {
		leaveNamespace()
		return checkout.Options{}, nil, err
	}
	options := checkout.DefaultOptions()
	options.EnterLarge = func(ctx context.Context) (func(), error) { return t.turns.enterLarge(ctx, p) }
	return options, func() {
		leaveServer()
		leaveNamespace()
	}, nil
}
