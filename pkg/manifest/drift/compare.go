package drift

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Difference is a field in which a live object departs from its manifest.
// It holds no value, so it is safe to show.
type Difference struct {
	// Path is the JSON pointer of the field in the manifest.
	Path string
	// Digest stands for the live value.
	Digest uint64
	// Managers are the others who own the field now.
	Managers []string
}

// Compare returns the fields that the manifest sets and the live object does
// not have so, sorted by path. Fields that only the live object has are no drift.
func Compare(wanted, live map[string]any, ignored []manifest.Ignored) []Difference {
	c := comparison{ignored: ignored}
	c.compareMap(wanted, live, ownersOf(live), nil)
	slices.SortFunc(c.found, func(a, b Difference) int { return cmp.Compare(a.Path, b.Path) })
	return c.found
}

// Verbatim reports whether the live object has each field of the manifest in the very
// same text, as most objects without defaults do. It then needs no decoding to Compare.
func Verbatim(wanted []byte, live string) bool {
	// A manifest never changes, so it need not be copied for each member.
	text := unsafe.String(unsafe.SliceData(wanted), len(wanted))
	return sameFields(gjson.Parse(text), gjson.Parse(live))
}

// maxVerbatimFields is more than an object has at its top or in its metadata. One with more is left to Compare.
const maxVerbatimFields = 24

func sameFields(wanted, live gjson.Result) bool {
	type field struct{ key, raw string }
	// This stays on the stack, which a map would not.
	have := make([]field, 0, maxVerbatimFields)
	for key, value := range live.ForEach {
		if len(have) == maxVerbatimFields {
			return false
		}
		have = append(have, field{key.Str, value.Raw})
	}
	for key, value := range wanted.ForEach {
		// The items of a list come without their type.
		if key.Str == "kind" || key.Str == "apiVersion" {
			continue
		}
		i := slices.IndexFunc(have, func(f field) bool { return f.key == key.Str })
		if i < 0 {
			return false
		}
		if value.Raw == have[i].raw {
			continue
		}
		// The member adds fields to the metadata, so that is compared field by field.
		if key.Str != "metadata" || !sameFields(value, gjson.Parse(have[i].raw)) {
			return false
		}
	}
	return true
}

// Without returns the differences that the baseline does not have. The baseline
// is what the member itself makes of the manifest, through its defaults and
// mutating webhooks: applying again would not change that.
func Without(differences, baseline []Difference) []Difference {
	digests := make(map[string]uint64, len(baseline))
	for _, b := range baseline {
		digests[b.Path] = b.Digest
	}
	return slices.DeleteFunc(differences, func(d Difference) bool {
		digest, found := digests[d.Path]
		return found && digest == d.Digest
	})
}

// Describe names the first few paths, and the managers.
func Describe(differences []Difference) string { return describe(differences, " changed", "") }

func describe(differences []Difference, always, ifManaged string) string {
	const shown = 5
	var paths, managers []string
	for _, d := range differences {
		paths = append(paths, d.Path)
		managers = append(managers, d.Managers...)
	}
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("%d more", len(paths)-shown))
	}
	text := strings.Join(paths, ", ") + always
	if slices.Sort(managers); len(managers) > 0 {
		text += ifManaged + " by " + strings.Join(slices.Compact(managers), ", ")
	}
	return text
}

var digestSeed = maphash.MakeSeed()

type comparison struct {
	ignored []manifest.Ignored
	found   []Difference
}

func (c *comparison) differs(live any, o owners, path manifest.Pointer) {
	c.found = append(c.found, Difference{
		Path:     path.String(),
		Digest:   maphash.String(digestSeed, encode(live)),
		Managers: o.others(),
	})
}

func (c *comparison) compare(wanted, live any, o owners, path manifest.Pointer) {
	if wanted == nil || c.ignores(path, live) {
		return
	}
	switch want := wanted.(type) {
	case map[string]any:
		have, _ := live.(map[string]any)
		removed := live == nil && len(want) == 0 && !o.ours()
		// Only a change to a map that is owned as a whole takes it from us by adding a key.
		extended := len(want) > 0 && len(have) > len(want) && o.takenWhole() && !c.ignoresBelow(path)
		if removed || extended {
			c.differs(live, o, path)
			return
		}
		c.compareMap(want, have, o, path)
	case []any:
		have, _ := live.([]any)
		c.compareList(want, have, o, path)
	default:
		// While we own a field, a value that means the same is the member's spelling of ours.
		if !equal(wanted, live) && (!o.ours() || !equivalent(wanted, live)) {
			c.differs(live, o, path)
		}
	}
}

func (c *comparison) compareMap(want, have map[string]any, o owners, path manifest.Pointer) {
	for key, value := range want {
		c.compare(value, have[key], o.field(key), path.Child(key))
	}
}

func (c *comparison) compareList(want, have []any, o owners, path manifest.Pointer) {
	l := o.list()
	if l.positional() && len(want) != len(have) {
		c.differs(have, o, path)
		return
	}
	var order []int
	for i, item := range want {
		at := l.find(item, i, have)
		itemPath := path.Child(strconv.Itoa(i))
		if at >= 0 {
			order = append(order, at)
			c.compare(item, have[at], l.item(have[at]), itemPath)
		} else if !c.ignores(itemPath, nil) {
			c.differs(nil, nil, itemPath)
		}
	}
	if !l.isSet && !slices.IsSorted(order) {
		c.differs(fmt.Sprint(order), nil, path)
	}
}

func (c *comparison) ignores(path manifest.Pointer, live any) bool {
	return slices.ContainsFunc(c.ignored, func(i manifest.Ignored) bool {
		return slices.EqualFunc(i.Path, path, segmentMatches) && applies(i, live)
	})
}

func (c *comparison) ignoresBelow(path manifest.Pointer) bool {
	return slices.ContainsFunc(c.ignored, func(i manifest.Ignored) bool {
		return len(i.Path) > len(path) && slices.EqualFunc(i.Path[:len(path)], path, segmentMatches)
	})
}

func applies(i manifest.Ignored, live any) bool { return !i.UnlessZero || live != int64(0) }

func segmentMatches(pattern, segment string) bool { return pattern == "*" || pattern == segment }

func equal(a, b any) bool { return reflect.DeepEqual(a, b) }

// equivalent reports whether live is how an API server stores the wanted scalar:
// it leaves out zero values, and rewrites quantities.
func equivalent(wanted, live any) bool {
	if live == nil {
		return reflect.ValueOf(wanted).IsZero()
	}
	// The time to parse a quantity grows with its exponent.
	const longest = 24
	a := fmt.Sprint(wanted)
	b := fmt.Sprint(live)
	if len(a) > longest || len(b) > longest || strings.ContainsAny(a+b, "eE") {
		return false
	}
	want, err := resource.ParseQuantity(a)
	if err != nil {
		return false
	}
	have, err := resource.ParseQuantity(b)
	return err == nil && want.Cmp(have) == 0
}
