package template

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The objects of a source's folders are compiled like listed ones. If some folders choose their members, the revision's
// template has the objects of them all, and is never delivered. It is compiled again for each choice that members make.

// maxBuiltBytes bounds the JSON of a revision's folders and files of values, as that of its resources is bounded.
const maxBuiltBytes = 8 << 20

var errTooMuchBuilt = budget.Exceeded(
	"the Bundle's folders and files of values hold more than %d MiB of JSON; split the Bundle", maxBuiltBytes>>20)

// namedFolder is a folder under the name of its artifact.
type namedFolder struct {
	name    string
	members v1alpha1.MemberSelector
}

func foldersOf(content *v1alpha1.Content) []namedFolder {
	var all []namedFolder
	for i := range content.Sources {
		source := &content.Sources[i]
		for _, folder := range source.Folders {
			all = append(all, namedFolder{manifest.FolderName(source.Name, folder.Name), folder.MemberSelector})
		}
	}
	return all
}

// HasFolders reports whether some content takes objects from a source.
func HasFolders(content *v1alpha1.Content) bool {
	return slices.ContainsFunc(content.Sources, func(s v1alpha1.BundleSource) bool { return len(s.Folders) > 0 })
}

// MayOverlap reports whether some content has several folders that choose their members. Only a member that gets
// two of them can show that they have the same object.
func MayOverlap(content *v1alpha1.Content) bool {
	isForAll := func(f namedFolder) bool { return !f.isForSome() }
	return len(slices.DeleteFunc(foldersOf(content), isForAll)) > 1
}

func (f namedFolder) isForSome() bool { return IsSet(f.members) }

// builtBytes returns the size of the folders and files of values.
func (in *Input) builtBytes() (size int) {
	for _, a := range in.Artifacts {
		size += len(a.Data)
	}
	return size
}

// addFolders returns some listed objects with those of the folders. onlyIn has, for each object that not all members
// get, the folders that have it. Of several with one identity, the first is returned.
func addFolders(
	in Input, listed []manifest.Manifest,
) (_ []manifest.Manifest, onlyIn map[manifest.ID][]string, _ error) {
	folders := foldersOf(in.Content)
	if len(folders) == 0 {
		return listed, nil, nil
	}
	all := listed
	// forSome has, for each of all, the name of its folder if that chooses its members.
	forSome := make([]string, len(listed))
	for _, folder := range folders {
		if slices.Contains(in.without, folder.name) {
			continue
		}
		objects, err := parseFolder(&in, folder.name)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, objects...)
		if len(all) > manifest.MaxObjects {
			return nil, nil, fmt.Errorf("with its folders, the Bundle has more than %d objects", manifest.MaxObjects)
		}
		mark := ""
		if folder.isForSome() && !in.narrowed {
			mark = folder.name
		}
		forSome = append(forSome, slices.Repeat([]string{mark}, len(objects))...)
	}
	manifest.ScopeCustomKinds(all)

	var distinct []manifest.Manifest
	first := map[manifest.ID]*field.Path{}
	onlyIn = map[manifest.ID][]string{}
	for i, m := range all {
		mayNeverMeet := forSome[i] != "" && len(onlyIn[m.ID]) > 0 && !slices.Contains(onlyIn[m.ID], forSome[i])
		switch {
		case first[m.ID] == nil:
			first[m.ID] = m.Path
			distinct = append(distinct, m)
		case !mayNeverMeet:
			return nil, nil, fmt.Errorf("%s: %s is also in %s, and a member would get both", m.Path, m.ID, first[m.ID])
		}
		if forSome[i] != "" {
			onlyIn[m.ID] = append(onlyIn[m.ID], forSome[i])
		}
	}
	return distinct, onlyIn, nil
}

// parseFolder returns the objects of a folder. The path of each is its file and line, if those are known.
func parseFolder(in *Input, name string) ([]manifest.Manifest, error) {
	folder, err := in.artifact(v1alpha1.ArtifactFolder, name)
	if err != nil {
		return nil, fmt.Errorf("folder %s: %w", name, err)
	}
	namespace := cmp.Or(in.Marks.Owner.Namespace, in.Content.DefaultNamespace)
	var manifests []manifest.Manifest
	for line := range bytes.Lines(folder.Data) {
		place := "folder " + name
		if len(manifests) < len(folder.Places) {
			place = folder.Places[len(manifests)]
		}
		object, err := manifest.Decode(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		m, errs := manifest.Identify(object, namespace, nil)
		if len(errs) > 0 {
			return nil, fmt.Errorf("%s: %w", place, errs[0])
		}
		m.Path = field.NewPath(place)
		manifests = append(manifests, m)
	}
	return manifests, nil
}

// folderChoices is the part of a template that makes one for each choice of folders.
type folderChoices struct {
	keptInput
	names    []string
	choosers []Chooser
	// onlyIn is what addFolders has returned.
	onlyIn   map[manifest.ID][]string
	narrowed boundTemplates
}

// compileFolderChoices returns nil if all members get the same folders.
// It must be called before the host objects are consumed.
func compileFolderChoices(in Input, onlyIn map[manifest.ID][]string) (*folderChoices, error) {
	if len(onlyIn) == 0 {
		return nil, nil
	}
	kept, err := keepInput(in)
	if err != nil {
		return nil, err
	}
	choices := &folderChoices{keptInput: kept, onlyIn: onlyIn}
	for _, folder := range foldersOf(in.Content) {
		chooser, err := NewChooser(folder.members)
		if err != nil {
			return nil, fmt.Errorf("folder %s: %w", folder.name, err)
		}
		choices.names = append(choices.names, folder.name)
		choices.choosers = append(choices.choosers, chooser)
	}
	return choices, nil
}

// absentFrom returns the folders that do not choose a member. c may be nil.
func (c *folderChoices) absentFrom(meter *budget.Meter, member Member) ([]string, error) {
	if c == nil {
		return nil, nil
	}
	var absent []string
	for i, chooser := range c.choosers {
		chosen, err := chooser.Chooses(meter, member)
		if err != nil {
			return nil, err
		}
		if !chosen {
			absent = append(absent, c.names[i])
		}
	}
	return absent, nil
}

// leavesOut reports whether an object is only in folders that are absent. c may be nil.
func (c *folderChoices) leavesOut(id manifest.ID, absent []string) bool {
	if c == nil || len(c.onlyIn[id]) == 0 {
		return false
	}
	return !slices.ContainsFunc(c.onlyIn[id], func(folder string) bool { return !slices.Contains(absent, folder) })
}

// without returns the template of the members that lack some folders.
func (c *folderChoices) without(meter *budget.Meter, absent []string) (*Template, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", absent))
	if known := c.narrowed.get(key); known != nil {
		return known, nil
	}
	in, err := c.freshInput(meter)
	if err != nil {
		return nil, err
	}
	in.without = absent
	in.narrowed = true
	narrowed, err := Compile(in)
	if err != nil {
		return nil, err
	}
	return c.narrowed.put(key, narrowed), nil
}

// size estimates the memory that the choices take. c may be nil.
func (c *folderChoices) size() int {
	if c == nil {
		return 0
	}
	return c.keptSize() + objectBytes*len(c.choosers) + ignoredBytes*len(c.onlyIn)
}

// Narrowed returns the template for a choice of folders that this one is laid over, or nil if there is none.
func (t *Template) Narrowed() *Template {
	if t.revision == nil {
		return nil
	}
	return t.shared
}

// Listed returns the identities of the objects that are in resources or in any folder.
func (t *Template) Listed() []manifest.ID {
	ids := make([]manifest.ID, t.listed)
	for i := range ids {
		ids[i] = t.objects[i].ID
	}
	return ids
}
