package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/worker/draws"
)

// guard refuses a render in which another draw takes the place of a value that the member has. A database would keep
// the old password, and nobody would know it any more. It is the last defence, for what places cannot settle: keys that
// several draws share, and values that did not come from the record.
type guard struct {
	*rendering
	// assigned has the calls that got their draws by place. The others got them by their order.
	assigned map[string]chart.Draw
	live     map[secretKey]draws.Live
	// values are those that the chart renders.
	values map[secretKey]string
}

func (g *guard) check(ctx context.Context) error {
	g.values = secretValues(g.output.Documents, g.in.Namespace)
	endangered, err := g.findEndangered(ctx)
	switch {
	case err != nil || len(endangered) == 0:
		return err
	case g.NewDraws:
		return g.drawAnew(ctx, endangered)
	}
	where := fmt.Sprintf("the key %s of %s", endangered[0].key, endangered[0].secret)
	if quotes(where, g.output.Documents) {
		where = "one that a Secret has"
	}
	text := "it would put another random value in place of " + where + ". Give it the present value with valuesFrom, " +
		"or run `flotilla approve " + g.Turn.Owner.Args() + " --draws new`"
	if !g.KeepDraws {
		text += ", or `--draws keep` if calls have kept their order"
	}
	return wouldReplace(text)
}

// findEndangered returns the keys whose values would be replaced because of a new draw, or of one that may have moved.
func (g *guard) findEndangered(ctx context.Context) ([]secretKey, error) {
	var replaced, losing []secretKey
	for _, at := range slices.SortedFunc(maps.Keys(g.values), secretKey.compare) {
		live := g.live[at].Value
		if live == "" || live == g.values[at] {
			continue
		}
		replaced = append(replaced, at)
		if !draws.KeepsAllWords(live, g.values[at]) {
			losing = append(losing, at)
		}
	}
	isFresh := func(call chart.Call) bool { return call.Fresh }
	// The value of a new account may join a key that lists them all, as long as that loses nothing.
	endangered, err := g.dependingOn(ctx, losing, isFresh)
	if err != nil || g.KeepDraws {
		return endangered, err
	}
	endangered = append(endangered, slices.DeleteFunc(slices.Clone(replaced), g.keepsItsDraws)...)
	more, err := g.dependingOn(ctx, replaced, func(call chart.Call) bool {
		return g.isByOrder(call) && (call.Fresh || call.Moved)
	})
	return append(endangered, more...), err
}

func (g *guard) isByOrder(call chart.Call) bool {
	_, byPlace := g.assigned[call.Site]
	return !byPlace
}

// dependingOn returns those of some keys that change if some calls draw again.
func (g *guard) dependingOn(ctx context.Context, keys []secretKey, isSuspect func(chart.Call) bool) ([]secretKey, error) {
	others := g.drawsBut(isSuspect)
	if len(keys) == 0 || len(others) == len(g.output.Calls) {
		return nil, nil
	}
	request := *g.request
	request.Assigned = nil
	request.Draws = others
	again, err := g.Runner.Render(ctx, g.Turn, g.in.Archive, &request)
	if err != nil {
		return nil, err
	}
	values := secretValues(again.Documents, g.in.Namespace)
	return slices.DeleteFunc(slices.Clone(keys), func(at secretKey) bool { return values[at] == g.values[at] }), nil
}

// drawsBut returns the draws of the calls, without those of some that cannot be made again from others.
func (g *guard) drawsBut(isLeftOut func(chart.Call) bool) chart.Draws {
	kept := chart.Draws{}
	for _, call := range g.output.Calls {
		if call.Draw.Derived() || !isLeftOut(call) {
			kept[call.Key] = call.Draw
		}
	}
	return kept
}

// keepsItsDraws is false of a key that loses one drawn text and gains another. That happens when equal calls
// change places, as they do in a loop over a list that has been reordered.
func (g *guard) keepsItsDraws(at secretKey) bool {
	var loses, gains bool
	for _, call := range g.output.Calls {
		if call.Fresh || call.Draw.Derived() || !g.isByOrder(call) {
			continue
		}
		text := call.Draw.Text()
		had, has := draws.Holds(g.live[at].Value, text), draws.Holds(g.values[at], text)
		loses = loses || had && !has
		gains = gains || has && !had
	}
	return !loses || !gains
}

// drawAnew renders again, with new values for all calls in some keys that may have got those of other accounts.
func (g *guard) drawAnew(ctx context.Context, keys []secretKey) error {
	kept := g.drawsBut(func(call chart.Call) bool {
		landsIn := func(at secretKey) bool { return g.layout.MayLandIn(call.Site, at.place(g.in.Namespace)) }
		return g.isByOrder(call) && !call.Fresh && slices.ContainsFunc(keys, landsIn)
	})
	if len(kept) == len(g.output.Calls) {
		return nil
	}
	return g.renderWith(ctx, nil, kept)
}
