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
	for _, c := range [][3]string{
		{"a: {b: 1, c: yes}\n---\nd: null", "a.b=2,e[0]=x", `{"a":{"b":2,"c":true},"d":null,"e":["x"]}`},
		{"\ufeffa: 1\r\nb: 2\r\n", "c=3", `{"a":1,"b":2,"c":3}`},
		{"# nothing\n", "a=1", `{"a":1}`},
		{"a: 1\nb: c: d", "a=1", ":2: not valid YAML"},
		{"\n- a", "a=1", ":2: values must be a map"},
		{"a: 1", "a", "--set"},
	} {
		values, err := Values(ValueOptions{Files: []string{"-"}, Set: []string{c[1]}}, strings.NewReader(c[0]))
		if got, _ := json.Marshal(values); string(got) != c[2] && !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q with %s gives %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}
