package expression

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// mapInsert is the function with which the macros that build a map add to it.
const mapInsert = "cel.@mapInsert"

var (
	precision = regexp.MustCompile(`%\.([0-9]+)`)
	exponent  = regexp.MustCompile(`[eE][-+]?([0-9]+)`)
)

// chargeCall charges for all that a function may read and build.
func (a *account) chargeCall(function string, arguments []ref.Val) {
	a.charge(stepBytes)
	first := arguments[0]
	last := arguments[len(arguments)-1]
	_, onList := first.(traits.Lister)
	_, inMap := last.(traits.Mapper)
	switch {
	case function == operators.Add && onList:
		// The list that a macro builds grows in place, so its items are not charged again. Adding lists only links
		// to their items, so the items' own sizes do not count.
		if _, growing := first.(traits.MutableLister); !growing {
			a.charge(itemBytes * count(first))
		}
		a.charge(itemBytes * count(last))
		return
	case function == mapInsert:
		arguments = arguments[1:]
	case function == operators.In && inMap:
		arguments = arguments[:1]
	case function == "size" && (onList || inMap), looksNoDeeper(function):
		return
	}
	// The arguments are charged first, because that bounds the sizes that chargeBeyondArguments multiplies.
	before := a.spent
	for _, argument := range arguments {
		a.chargeValue(argument)
	}
	a.chargeBeyondArguments(function, arguments, a.spent-before)
}

// looksNoDeeper reports whether a function takes the same time whatever its arguments contain.
func looksNoDeeper(function string) bool {
	switch function {
	case "dyn", "type", "first", "last", "hasValue", "value", "optional.of", "optional.ofNonZeroValue":
		return true
	}
	return false
}

// chargeValue goes through a value as a comparison would. Lists can share their items,
// so one that took little to build can take far too long to go through.
func (a *account) chargeValue(value ref.Val) {
	switch value := value.(type) {
	case types.String:
		a.charge(itemBytes + len(value))
	case types.Bytes:
		a.charge(itemBytes + len(value))
	case *types.Optional:
		a.charge(itemBytes)
		if value.HasValue() {
			a.chargeValue(value.GetValue())
		}
	case traits.Iterable:
		a.charge(stepBytes)
		entries, isMap := value.(traits.Mapper)
		for items := value.Iterator(); items.HasNext() == types.True; {
			item := items.Next()
			a.chargeValue(item)
			if isMap {
				a.chargeValue(entries.Get(item))
			}
		}
	default:
		a.charge(itemBytes)
	}
}

// chargeBeyondArguments charges the functions whose work or result is far larger than their arguments.
// size is how many bytes the arguments take.
func (a *account) chargeBeyondArguments(function string, arguments []ref.Val, size int) {
	text := func(i int) string {
		if i >= len(arguments) {
			return ""
		}
		s, _ := arguments[i].(types.String)
		return string(s)
	}
	switch function {
	case "replace":
		a.charge(strings.Count(text(0), text(1)) * len(text(2)))
	case "join":
		a.charge(count(arguments[0]) * len(text(1)))
	case "split":
		a.charge(strings.Count(text(0), text(1)) * itemBytes)
	case "indexOf", "lastIndexOf":
		a.charge(len(text(0)) * len(text(1)) / itemBytes)
	case "format":
		// A double can have over 300 digits before its point.
		a.charge(strings.Count(text(0), "%") * 512)
		for _, match := range precision.FindAllStringSubmatch(text(0), -1) {
			a.charge(number(match[1]))
		}
	case "lists.range":
		length, _ := arguments[0].(types.Int)
		a.charge(2 * itemBytes * int(min(max(length, 0), 1<<30)))
	case "distinct", "sets.contains", "sets.equivalent", "sets.intersects":
		a.charge(min(count(arguments[0]), count(arguments[len(arguments)-1])) * size / 4)
	case "quantity", "isQuantity":
		// A quantity is worked out digit by digit, those that its exponent stands for included.
		digits := len(text(0))
		if match := exponent.FindStringSubmatch(text(0)); match != nil {
			digits += number(match[1])
		}
		a.charge(digits * digits)
	case "matches", "find", "findAll":
		a.charge(512 * len(text(1)))
		compiled, _ := patternBytes(text(1)) // The function reports a pattern that does not parse.
		a.charge(compiled)
		a.charge(compiled / stepBytes * len(text(0)) / 4)
		if function == "findAll" {
			// Each of its searches can go through the rest of the text.
			a.charge(len(text(0)) * (stepBytes + len(text(0))*compiled/(256*stepBytes)))
		}
	}
}

// count returns the number of items in a list or a map.
func count(value ref.Val) int {
	if sized, ok := value.(traits.Sizer); ok {
		if n, ok := sized.Size().(types.Int); ok {
			return int(n)
		}
	}
	return 0
}

// number reads digits. It gives 2^30, which is past every limit, for any more than that.
func number(digits string) int {
	n, _ := strconv.ParseUint(digits, 10, 30) // Out of range, it returns the largest value.
	return int(n)
}
