package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestAFolderPacksToTheSameBytesWhereverItLies(t *testing.T) {
	files := fstest.MapFS{
		"Chart.yaml": {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")}, ".helmignore": {Data: []byte("*.bak")}, "templates/a.yaml": {Data: []byte("a: b")},
	}
	var archives [2][]byte
	for i := range archives {
		folder := t.TempDir()
		err := os.CopyFS(folder, files)
		if err == nil {
			err = os.Chtimes(filepath.Join(folder, "Chart.yaml"), time.Time{}, time.Unix(int64(i), 0))
		}
		if err == nil {
			archives[i], err = Chart(folder)
		}
		if err != nil {
			t.Fatal(err)
		}
		files["values.bak"], files[".git/HEAD"] = &fstest.MapFile{}, &fstest.MapFile{}
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("the archives differ")
	}
	if _, err := Chart(t.TempDir()); err == nil || !strings.Contains(err.Error(), "has no Chart.yaml") {
		t.Errorf("an empty folder gives %v", err)
	}
}

func TestValuesMeanWhatTheyDoToHelm(t *testing.T) {
	for text, want := range map[string]string{
		"a: {b: 1, c: yes}\n---\nd: null": `{"a":{"b":1,"c":true},"d":null}`,
		"\ufeffa: 1\r\nb: 2\r\n":          `{"a":1,"b":2}`,
		"# nothing\n":                     `{}`,
		"a: 1\nb: c: d":                   ":2: not valid YAML",
		"\n- a":                           ":2: values must be a map",
	} {
		values, err := Values([]string{"-"}, strings.NewReader(text))
		if got, _ := json.Marshal(values); string(got) != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
}
