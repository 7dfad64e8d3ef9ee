package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// shortened has the IDs of the keys that have fewer draws than they had.
	shortened map[string]bool
}

func (g *guard) check(ctx context.Context) error {
	g.values = secretValues(g.output.Documents, g.in.Namespace)
	g.shortened = map[string]bool{}
	for _, draw := range g.was.Draws {
		for _, place := range draw.Home.Places {
			if key, _, isPart := strings.Cut(place, "/"); isPart && !g.layout.HasDraws(place) {
				g.shortened[key] = true
			}
		}
	}
	endangered, err := g.findEndangered(ctx)
	switch {
	case err != nil || len(endangered) == 0:
		return err
	case g.NewDraws:
		return g.drawAnew(ctx, endangered)
	}
	where := fmt.Sprintf("the key %s of %s", endangered[0].key, endangered[0].secret)
	if quotes(where, g.output.Documents) {
		where = "one of its Secrets"
	}
	text := "it would put another random value in " + where + ". Give it the right one with valuesFrom, " +
		"or run `flotilla approve " + g.Turn.Owner.Args() + " --draws new`"
	if !g.KeepDraws {
		text += ", or `--draws keep` if calls have kept their order"
	}
	return wouldReplace(text)
}

// findEndangered returns the keys that would get a new draw in place of a value, or a draw that may be another's.
func (g *guard) findEndangered(ctx context.Context) ([]secretKey, error) {
	// The member lacks the added keys. Of the replaced ones, those are losing that do not only gain something.
	var added, replaced, losing []secretKey
	for _, at := range slices.SortedFunc(maps.Keys(g.values), secretKey.compare) {
		switch live := g.live[at].Value; {
		case live == "":
			added = append(added, at)
		case live == g.values[at]:
		case draws.KeepsAllWords(live, g.values[at]):
			replaced = append(replaced, at)
		default:
			replaced = append(replaced, at)
			losing = append(losing, at)
		}
	}
	// The value of a new account may join a key that lists them all, as long as that loses nothing.
	overwritten, err := g.dependingOn(ctx, losing, func(call chart.Call) bool { return call.Fresh })
	if err != nil || g.KeepDraws {
		return overwritten, err
	}
	swapped := slices.DeleteFunc(slices.Clone(replaced), g.keepsItsDraws)
	shifted, err := g.dependingOn(ctx, replaced, g.mayHaveShifted)
	if err != nil {
		return nil, err
	}
	inherited, err := g.dependingOn(ctx, added, g.mayBeInherited)
	return slices.Concat(overwritten, swapped, shifted, inherited), err
}

// mayBeInherited reports whether a call could bring another account's value to a new key. A private key or an
// authority that no object holds is no account's, even if certificates are made with it.
func (g *guard) mayBeInherited(call chart.Call) bool {
	isUnheldKey := chart.HasKey(call.Draw.Function) && g.layout.LandsNowhere(call.Site)
	return !call.Fresh && len(g.layout.Of(call.Site).Own) == 0 && !isUnheldKey
}

// isByOrder reports whether a call has got its draw by its order: in its template, or among those that share a key.
func (g *guard) isByOrder(call chart.Call) bool {
	_, byPlace := g.assigned[call.Site]
	own := g.layout.Of(call.Site).Own
	return !byPlace || call.Draw.Home.Shared || len(own) > 0 && own[0].Shared
}

// mayHaveShifted reports whether a call goes by its order, among calls that have become more or fewer.
func (g *guard) mayHaveShifted(call chart.Call) bool {
	own := g.layout.Of(call.Site).Own
	hasLostPart := slices.ContainsFunc(own, func(place chart.Place) bool { return g.shortened[place.Field] })
	_, byPlace := g.assigned[call.Site]
	return g.isByOrder(call) && (call.Fresh || hasLostPart || call.Moved && !byPlace)
}

// dependingOn returns those of some keys that change if some calls draw again.
func (g *guard) dependingOn(
	ctx context.Context, keys []secretKey, isSuspect func(chart.Call) bool,
) ([]secretKey, error) {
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
		landsIn := func(at secretKey) bool { return g.landsIn(call, at.place(g.in.Namespace)) }
		return g.isByOrder(call) && !call.Fresh && slices.ContainsFunc(keys, landsIn)
	})
	if len(kept) == len(g.output.Calls) {
		return nil
	}
	return g.renderWith(ctx, nil, kept)
}

// landsIn goes by a call's own places if it has any, because only those are known for sure.
func (g *guard) landsIn(call chart.Call, key string) bool {
	own := g.layout.Of(call.Site).Own
	if len(own) == 0 {
		return g.layout.MayLandIn(call.Site, key)
	}
	return slices.ContainsFunc(own, func(place chart.Place) bool { return place.Field == key })
}
