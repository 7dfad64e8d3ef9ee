package repository

import (
	"context"
	"math"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

// A fetch that waits for its server costs little, so many may be under way, and slow ones leave room for the rest.
// Only a few of them may be large, which bounds the memory of all.
const (
	fetchesOfPlace     = 2
	fetchesOfNamespace = 4
	fetchesOfServer    = 12
	allFetches         = 64

	largeOfNamespace = 1
	largeOfServer    = 2
	allLarge         = 4

	// Parsing an index takes dozens of times its size, so fewer still do that at once.
	smallParses = 2
	largeParses = 1
)

// place says whose fetch it is, and from where.
type place struct {
	// share is a namespace or one ClusterBundle, and server the host and port of the repository.
	share, server string
}

// turns makes fetches wait, in the order of their arrival. A fetch enters its namespace, then its server, and then,
// if it grows, the large ones. So a namespace has only a few fetches in the line for any server.
type turns struct {
	places, namespaces, servers   *budget.Gate
	largeNamespaces, largeServers *budget.Gate
	parsingSmall, parsingLarge    *budget.Gate
}

func newTurns() *turns {
	return &turns{
		places:          budget.NewGate(fetchesOfPlace, math.MaxInt64),
		namespaces:      budget.NewGate(fetchesOfNamespace, math.MaxInt64),
		servers:         budget.NewGate(fetchesOfServer, allFetches),
		largeNamespaces: budget.NewGate(largeOfNamespace, math.MaxInt64),
		largeServers:    budget.NewGate(largeOfServer, allLarge),
		parsingSmall:    budget.NewGate(1, smallParses),
		parsingLarge:    budget.NewGate(1, largeParses),
	}
}

// enterNamespace lets one server have only some of a namespace's turns, so that its other repositories go on.
func (t *turns) enterNamespace(ctx context.Context, p place) (leave func(), _ error) {
	return enterBoth(ctx, t.places, p.share+" "+p.server, t.namespaces, p.share)
}

func (t *turns) enterServer(ctx context.Context, p place) (leave func(), _ error) {
	return t.servers.Enter(ctx, p.server, 1)
}

func (t *turns) enterLarge(ctx context.Context, p place) (leave func(), _ error) {
	return enterBoth(ctx, t.largeNamespaces, p.share, t.largeServers, p.server)
}

// enterParsing lets no small index wait for a large one.
func (t *turns) enterParsing(ctx context.Context, p place, indexBytes int) (leave func(), _ error) {
	if indexBytes > largeBytes {
		return t.parsingLarge.Enter(ctx, p.share, 1)
	}
	return t.parsingSmall.Enter(ctx, p.share, 1)
}

func enterBoth(
	ctx context.Context, first *budget.Gate, firstKey string, second *budget.Gate, secondKey string,
) (func(), error) {
	leaveFirst, err := first.Enter(ctx, firstKey, 1)
	if err != nil {
		return nil, err
	}
	leaveSecond, err := second.Enter(ctx, secondKey, 1)
	if err != nil {
		leaveFirst()
		return nil, err
	}
	return func() {
		leaveSecond()
		leaveFirst()
	}, nil
}
