package manifest

import (
	"iter"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MaxWeight bounds the weight of a Bundle's manifests and patches. Real ones weigh up to ten times their size.
const MaxWeight = 96 << 20

// What Go takes for a map, for the first group of its entries, and for each further entry or item.
const (
	mapWeight   = 48
	groupWeight = 272
	itemWeight  = 48
)

// Weigh estimates how much memory JSON takes once it is decoded, without decoding it.
// That can be sixty times its size, and the time to decode it grows alike.
func Weigh[Text string | []byte](text Text) int {
	weight := len(text)
	opened := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			if opened {
				weight += groupWeight
			}
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			weight += mapWeight
		case '[', ',':
			weight += itemWeight
		case ' ', '\n', '\t', '\r':
			continue
		}
		opened = i < len(text) && text[i] == '{'
	}
	return weight
}

// WeighContent returns the weight of all manifests, patches and values.
func WeighContent(content *v1alpha1.Content) (weight int) {
	for i := range content.Resources {
		weight += Weigh(content.Resources[i].Raw)
	}
	for i := range content.Overrides {
		weight += Weigh(content.Overrides[i].Patch.Raw)
	}
	for _, values := range ValuesIn(content) {
		weight += Weigh(values.Raw)
	}
	return weight
}

// ValuesIn returns all values of the charts, each with its path below the content.
func ValuesIn(content *v1alpha1.Content) iter.Seq2[func(*field.Path) *field.Path, *v1alpha1.Values] {
	return func(yield func(func(*field.Path) *field.Path, *v1alpha1.Values) bool) {
		for i := range content.Charts {
			chart := &content.Charts[i]
			own := func(path *field.Path) *field.Path { return path.Child("charts").Index(i).Child("values") }
			if chart.Values != nil && !yield(own, chart.Values) {
				return
			}
			for j, entry := range chart.MemberValues {
				ofEntry := func(path *field.Path) *field.Path {
					return path.Child("charts").Index(i).Child("memberValues").Index(j).Child("values")
				}
				if entry.Values != nil && !yield(ofEntry, entry.Values) {
					return
				}
			}
		}
	}
}

// MaxKept is the size up to which the live state of an object with ignored fields is kept in memory.
// A larger object is read from the member before each apply.
const MaxKept = 32 << 10
