package template

import (
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// One patch, rule or expression applies to many objects, so a Bundle within its own
// limits could still fill the server's memory or keep a worker busy for minutes.
const (
	// maxGrowth bounds what variables and overrides may add to one member's objects.
	maxGrowth = 8 << 20
	// maxWork bounds the bytes that one member's overrides and expressions go through.
	maxWork = 64 << 20
	// maxMatches bounds the pairs of an object and an override, or an ignored path, that applies to it.
	maxMatches = 200_000
	// maxIgnored bounds the ignored paths of one object, which are tried on each of its fields.
	maxIgnored = 256
	// matchWork is what it is charged to find out whether a target matches an object.
	matchWork = 4
)

var (
	errTooLarge    = budget.Exceeded("variables and overrides add more than %d MiB to the Bundle", maxGrowth>>20)
	errTooMuchWork = budget.Exceeded(
		"overrides and variables go through more than %d MiB for one member; narrow the targets", maxWork>>20)
	// ErrTooHeavy is the error for manifests that weigh more than manifest.MaxWeight.
	ErrTooHeavy = budget.Exceeded(
		"may take at most %d MiB of memory once decoded, and holds too many values for that; split the Bundle",
		manifest.MaxWeight>>20)
)

// work adds up what rendering for one member has gone through.
type work struct {
	meter *budget.Meter
	// done is the work so far. It includes what the cache has saved, so that the outcome does not depend on the cache.
	done int
}

// count adds work that has been charged already, or that the cache has saved.
func (w *work) count(bytes int) error {
	w.done += bytes
	if w.done > maxWork {
		return errTooMuchWork
	}
	return nil
}

// charge counts the work of a step and charges the meter for it. The step may be made only if charge succeeds.
func (w *work) charge(bytes int) error {
	if err := w.count(bytes); err != nil {
		return err
	}
	return w.meter.Charge(bytes)
}

// chargePass charges for decoding and encoding a document once. limit is the size that it may have.
// The patch library copies a document once more for each level that a patch reaches down.
func (w *work) chargePass(document []byte, limit, depth int) error {
	const weightPerByte, levelsPerPass = 8, 4
	if err := checkSize(document, limit); err != nil {
		return err
	}
	pass := max(len(document), manifest.Weigh(document)/weightPerByte)
	return w.charge(pass * max(1, depth/levelsPerPass))
}

// checkSize refuses a document that has grown too large to be decoded.
func checkSize(document []byte, limit int) error {
	if len(document) > limit {
		return errTooLarge
	}
	if len(document) > budget.Light && manifest.Weigh(document) > manifest.MaxWeight {
		return errTooLarge
	}
	return nil
}

// depthOf returns how many levels of an object a patch reaches down.
func depthOf(patch any) (depth int) {
	switch patch := patch.(type) {
	case map[string]any:
		return nesting(patch)
	case []any:
		for _, item := range patch {
			operation, _ := item.(map[string]any)
			pathDepth := strings.Count(manifest.Text(operation, "path"), "/")
			fromDepth := strings.Count(manifest.Text(operation, "from"), "/")
			reach := max(pathDepth, fromDepth)
			if operation["op"] == opTest {
				reach += nesting(operation["value"])
			}
			depth = max(depth, reach)
		}
	}
	return depth
}

func nesting(value any) (depth int) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			depth = max(depth, 1+nesting(child))
		}
	case []any:
		for _, child := range value {
			depth = max(depth, 1+nesting(child))
		}
	}
	return depth
}

// mergeWork estimates the work of a strategic merge, which is quadratic in the length of each list that it merges.
func mergeWork(object, patch map[string]any) (bytes int) {
	const bytesPerPair = 16
	longest := map[string]int{}
	eachList(object, func(key string, length int) { longest[key] = max(longest[key], length) })
	// Several items of a patch may add to one list, so what it has added so far counts too.
	eachList(patch, func(key string, length int) {
		key = key[strings.LastIndex(key, "/")+1:]
		longest[key] += length
		bytes = min(bytes+bytesPerPair*longest[key]*longest[key], 2*maxWork)
	})
	return bytes
}

func eachList(object map[string]any, visit func(key string, length int)) {
	for key, value := range object {
		switch value := value.(type) {
		case map[string]any:
			eachList(value, visit)
		case []any:
			visit(key, len(value))
			for _, item := range value {
				child, _ := item.(map[string]any)
				eachList(child, visit)
			}
		}
	}
}
