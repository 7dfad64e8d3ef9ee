package template

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// testFolder is a folder for one member or, with none, for all.
type testFolder struct {
	member  string
	objects []string
}

func folderObject(name, metadata, value string) string {
	const text = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q%s},"data":{"value":%q}}`
	return fmt.Sprintf(text, name, metadata, value)
}

// inputOfFolders names the folders f0, f1 and so on. Each object is on the line of its number in FOLDER.yaml.
func inputOfFolders(folders ...testFolder) Input {
	source := v1alpha1.BundleSource{Name: "app"}
	in := Input{Marks: manifest.Marks{Hub: "hub", Owner: manifest.Owner{Namespace: "shop", Name: "web"}}}
	for i, f := range folders {
		spec := v1alpha1.SourceFolder{Name: fmt.Sprint("f", i)}
		if f.member != "" {
			spec.Clusters = []string{f.member}
		}
		source.Folders = append(source.Folders, spec)
		built := Artifact{Data: []byte(strings.Join(f.objects, "\n") + "\n")}
		built.Kind = v1alpha1.ArtifactFolder
		built.Name = manifest.FolderName(source.Name, spec.Name)
		for line := range f.objects {
			built.Places = append(built.Places, fmt.Sprintf("%s.yaml:%d", spec.Name, line+1))
		}
		in.Artifacts = append(in.Artifacts, built)
	}
	in.Content = &v1alpha1.Content{Substitute: true, Sources: []v1alpha1.BundleSource{source}}
	return in
}

func TestAMemberGetsTheObjectsOfTheFoldersThatChooseIt(t *testing.T) {
	revision, err := Compile(inputOfFolders(
		testFolder{"", []string{folderObject("common", "", "${{ cluster.name }}")}},
		testFolder{"eu", []string{folderObject("a", "", "europe"), folderObject("b", "", "only")}},
		testFolder{"us", []string{folderObject("a", "", "america")}},
		testFolder{"both", []string{folderObject("a", "", "1")}},
		testFolder{"both", []string{folderObject("a", "", "2")}},
	))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"eu": "common=eu a=europe b=only without 0", "us": "common=us a=america without 1", "other": "common=other without 2",
		"both": "f4.yaml:1: ConfigMap shop/a is also in f3.yaml:1, and a member would get both",
	} {
		got, err := describeFoldersIn(revision, Member{Name: name})
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gets %q, want %q", name, got, want)
		}
	}
}

func describeFoldersIn(revision *Template, member Member) (text string, _ error) {
	selection, err := revision.Select(nil, member)
	if err != nil {
		return "", err
	}
	leftOut, err := revision.LeftOut(nil, selection)
	if err != nil {
		return "", err
	}
	own, err := revision.For(nil, &Own{Selection: selection, LeftOut: leftOut})
	if err != nil || own.Shared() != revision {
		return "its template is not of the revision", err
	}
	objects, err := own.Render(nil, member, nil, nil)
	for _, object := range objects {
		text += object.ID.Name + "=" + manifest.Text(object.Content(), "data", "value") + " "
	}
	return text + fmt.Sprint("without ", len(leftOut)), err
}

func TestAFaultInAFolderNamesItsFileAndLine(t *testing.T) {
	good := folderObject("a", "", "1")
	for want, bad := range map[string]string{
		"own namespace":    folderObject("b", `,"namespace":"other"`, "1"),
		"cluster-scoped":   `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"b"}}`,
		"flotilla.dev/wav": folderObject("b", `,"annotations":{"flotilla.dev/wave":"soon"}`, "1"),
		"expression":       folderObject("${{ cluster.name }}", "", "1"),
		"ConfigMap shop/b": folderObject("b", "", "${{ nonsense( }}"),
		"is also in":       folderObject("a", `,"namespace":"shop"`, "1"),
	} {
		err := CheckSources(inputOfFolders(testFolder{"", []string{good, bad}}))
		if err == nil || !strings.HasPrefix(err.Error(), "f0.yaml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one about %q", err, want)
		}
	}
	// The first folder's version of the object is sound.
	second := testFolder{"us", []string{folderObject("a", "", "${{ nonsense( }}")}}
	err := CheckSources(inputOfFolders(testFolder{"eu", []string{good}}, second))
	if err == nil || !strings.HasPrefix(err.Error(), "f1.yaml:1: ") {
		t.Errorf("the error is %v", err)
	}
}
