package placement

import (
	"cmp"
	"math/bits"
	"slices"
)

// claim is one member's stake in a division. No field is negative, and least is at most most.
type claim struct {
	weight, least, most int32
	score               uint64
}

// apportion divides a total by Webster's method: replica n of a member costs
// (2n-1)/weight, and the cheapest are handed out. Since that order does not
// depend on the total, a larger total takes nothing from anybody. The shares
// sum to less than the total only if the claims can take no more.
func apportion(total int32, claims []claim) []int32 {
	var guaranteed int64
	heaviest := uint64(1)
	for _, c := range claims {
		guaranteed += int64(c.least)
		heaviest = max(heaviest, unsigned(c.weight))
	}
	if guaranteed > int64(total) {
		minima := make([]claim, len(claims))
		for i, c := range claims {
			minima[i] = claim{weight: 1, most: c.least, score: c.score}
		}
		return apportion(total, minima)
	}

	// Search for the highest price that the total affords. Prices go in steps of
	// 1/heaviest, so that the next step buys at most one more replica for each member.
	low := uint64(0)
	high := 2 * unsigned(total) * heaviest
	for low < high {
		price := high - (high-low)/2
		var sum int64
		for _, c := range claims {
			sum += int64(c.shareAt(price, heaviest))
		}
		if sum <= int64(total) {
			low = price
		} else {
			high = price - 1
		}
	}
	shares := make([]int32, len(claims))
	var next []int
	// What is left goes to the members for which the next step in price buys a replica, cheapest first.
	for i, c := range claims {
		shares[i] = c.shareAt(low, heaviest)
		if c.shareAt(low+1, heaviest) > shares[i] {
			next = append(next, i)
		}
	}
	slices.SortStableFunc(next, func(a, b int) int {
		costA := 2*unsigned(shares[a]) + 1
		costB := 2*unsigned(shares[b]) + 1
		return cmp.Or(
			cmp.Compare(costA*unsigned(claims[b].weight), costB*unsigned(claims[a].weight)),
			cmp.Compare(claims[a].score, claims[b].score),
		)
	})
	for _, i := range next[:min(len(next), int(remainder(total, shares)))] {
		shares[i]++
	}
	return shares
}

// shareAt returns how many replicas the claim has when those that cost up to price/scale are handed out.
func (c claim) shareAt(price, scale uint64) int32 {
	high, low := bits.Mul64(price, unsigned(c.weight))
	quotient, _ := bits.Div64(high, low, scale)
	return max(c.least, int32(min((quotient+1)/2, unsigned(c.most))))
}

func unsigned(n int32) uint64 { return uint64(max(n, 0)) }
