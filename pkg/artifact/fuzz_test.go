package artifact

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// Sources choose with checkout.Highest, and charts and images with a Listing.
func FuzzTheHighestVersionIsTheSameHoweverItIsFound(f *testing.F) {
	f.Add("^1.2", "1.2.0 v1.10.0 1.10.0 1.10.0_b 2.0.0 1.11.0-rc.1 latest 1.12")
	f.Add(">=1.0.0-0 <2 || 3.x", "1.0.0-a 1.0.0-1 1.0.0-a.18446744073709551616 3.0.0+x")
	f.Fuzz(func(t *testing.T, versions, list string) {
		entry := Entry{Range: versions}
		order, err := NewOrder(entry)
		if err != nil {
			t.Skip()
		}
		tags := strings.Fields(list)
		best := NewListing(slices.Clone(tags)).Highest(entry)
		for _, tag := range tags {
			if order.Admits(tag) && (!order.Admits(best) || order.Above(tag, best)) {
				t.Fatalf("it takes %q, and not %q", best, tag)
			}
		}
		for range 2 {
			highest, _ := checkout.NewHighest(versions) // NewOrder has read the range.
			for _, tag := range tags {
				highest.Offer(tag)
			}
			if got, _ := highest.Tag(); got != best {
				t.Fatalf("of %q, a source takes %q, and a chart %q", tags, got, best)
			}
			slices.Reverse(tags)
		}
	})
}

func FuzzTagsOfAPatternAreOrderedAsTheirNumbers(f *testing.F) {
	f.Add("9", "010")
	f.Add("20300102030405060708090", "1e3")
	order, err := NewOrder(Entry{Pattern: `(?s)^main-(.*)$`})
	if err != nil {
		f.Fatal(err)
	}
	number := func(text string) (*big.Int, bool) {
		n, isNumber := new(big.Int).SetString(text, 10)
		return n, isNumber && !strings.ContainsAny(text, "+-")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		first, firstIsNumber := number(a)
		second, secondIsNumber := number(b)
		above := firstIsNumber && secondIsNumber && first.Cmp(second) > 0
		if order.Admits("main-"+a) != firstIsNumber || order.Above("main-"+a, "main-"+b) != above {
			t.Fatalf("%q should be admitted: %t, and above %q: %t", a, firstIsNumber, b, above)
		}
	})
}
