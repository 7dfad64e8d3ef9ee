package artifact

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// maxPatternSteps bounds a compiled tagPattern, which is run on every tag of a repository.
const maxPatternSteps = 500

// Order says which versions an entry admits, and which of two is the higher. The zero value admits none.
type Order struct {
	versions *semver.Constraints
	pattern  *regexp.Regexp
}

// NewOrder returns the order of an entry that has a range or a pattern.
func NewOrder(e Entry) (Order, error) {
	if e.Pattern == "" {
		versions, err := checkout.ParseRange(e.Range)
		return Order{versions: versions}, err
	}
	parsed, err := syntax.Parse(e.Pattern, syntax.Perl)
	if err != nil {
		return Order{}, fmt.Errorf("must be a regular expression: %w", err)
	}
	if parsed.MaxCap() == 0 {
		return Order{}, errors.New(`needs a group that matches a number, as ^main-(\d+)$ has`)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || len(program.Inst) > maxPatternSteps {
		return Order{}, errors.New("is too complex; use + in place of large counts")
	}
	pattern, err := regexp.Compile(e.Pattern)
	return Order{pattern: pattern}, err
}

// order is NewOrder for an entry that has passed validation.
func (e Entry) order() Order {
	order, _ := NewOrder(e) // One with an exact version has the zero value.
	return order
}

// rank is where a tag stands. It has a version for a range, and numbers with no leading zeros for a pattern.
type rank struct {
	version *semver.Version
	numbers []string
}

// rankOf returns false for a tag that has no place in the order. One outside the range still has a place.
func (o Order) rankOf(tag string) (rank, bool) {
	if o.pattern == nil {
		version, isVersion := checkout.ParseVersion(tag)
		return rank{version: version}, isVersion
	}
	groups := o.pattern.FindStringSubmatch(tag)
	if groups == nil {
		return rank{}, false
	}
	var r rank
	for _, group := range groups[1:] {
		if group == "" || strings.Trim(group, "0123456789") != "" {
			return rank{}, false
		}
		r.numbers = append(r.numbers, strings.TrimLeft(group, "0"))
	}
	return r, true
}

func (r rank) compare(other rank) int {
	if r.version != nil {
		return r.version.Compare(other.version)
	}
	// The numbers are compared as texts, because a timestamp can have more digits than an integer holds.
	return slices.CompareFunc(r.numbers, other.numbers, func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
}

func (o Order) admitted(tag string) (rank, bool) {
	r, ranked := o.rankOf(tag)
	if !ranked || o.pattern != nil {
		return r, ranked
	}
	return r, o.versions != nil && o.versions.Check(r.version)
}

// Admits reports whether a tag is in the range, or matches the pattern.
// A range admits a pre-release only if it has one.
func (o Order) Admits(tag string) bool {
	_, admitted := o.admitted(tag)
	return admitted
}

// Above reports whether both tags have a place in the order, and the first is the higher.
func (o Order) Above(tag, other string) bool {
	first, firstRanked := o.rankOf(tag)
	second, secondRanked := o.rankOf(other)
	return firstRanked && secondRanked && first.compare(second) > 0
}

// Listing is the versions that a repository had at one time. It is shared, and safe for concurrent use.
type Listing struct {
	tags []string
	// highest remembers the answers of Highest, because many Bundles ask the same in each of their decisions.
	highest *lru.Cache
}

// NewListing takes over some tags.
func NewListing(tags []string) *Listing {
	const rememberedRanges = 1000
	slices.Sort(tags)
	return &Listing{tags: slices.Compact(tags), highest: lru.New(rememberedRanges)}
}

// Equal reports whether two listings have the same tags. other may be nil.
func (l *Listing) Equal(other *Listing) bool { return other != nil && slices.Equal(l.tags, other.tags) }

// Bytes estimates the memory that the listing takes.
func (l *Listing) Bytes() (bytes int64) {
	const perTag = 24
	for _, tag := range l.tags {
		bytes += int64(perTag + len(tag))
	}
	return bytes
}

// Has reports whether a tag is listed.
func (l *Listing) Has(tag string) bool {
	_, found := slices.BinarySearch(l.tags, tag)
	return found
}

// Highest returns the highest tag that an entry admits, or "". Of equal versions, the last by name wins.
func (l *Listing) Highest(e Entry) string {
	key := [2]string{e.Range, e.Pattern}
	if known, isKnown := l.highest.Get(key); isKnown {
		return known.(string)
	}
	order := e.order()
	var best string
	var bestRank rank
	for _, tag := range l.tags {
		r, admitted := order.admitted(tag)
		if admitted && (best == "" || r.compare(bestRank) >= 0) {
			best = tag
			bestRank = r
		}
	}
	l.highest.Add(key, best)
	return best
}

// highestBelow returns the highest tag that an order admits below a version, or "".
func (l *Listing) highestBelow(order Order, version string) (best string) {
	for _, tag := range l.tags {
		if order.Admits(tag) && order.Above(version, tag) && (best == "" || order.Above(tag, best)) {
			best = tag
		}
	}
	return best
}
