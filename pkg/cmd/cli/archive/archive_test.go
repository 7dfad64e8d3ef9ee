package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// firstBackup returns a backup as the first release wrote it. The file must never be edited.
func firstBackup(t *testing.T) (string, *Backup) {
	t.Helper()
	data, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	backup, err := Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return string(data), backup
}

func TestFormatOneIsReadAndWrittenByteForByte(t *testing.T) {
	want, backup := firstBackup(t)
	if web := backup.Bundles[1]; backup.Hub != "hub-a" || string(backup.Credentials[0].Data["kubeconfig"]) != "example" ||
		backup.Members[0].Status.ID != "cluster-1" || web.Status.Revision != 2 || !strings.Contains(string(web.Revisions[0].Content.Resources[0].Raw), `"one"`) {
		t.Errorf("misread: %+v", backup)
	}
	var got strings.Builder
	if err := Encode(&got, backup); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestBackupThatCannotBeReadWholeIsRefused(t *testing.T) {
	text, _ := firstBackup(t)
	for input, want := range map[string]string{
		text[:len(text)-2]: "cut short",
		text + text:        "damaged",
		`{"kind": "List"}`: "not a backup of Flotilla",
		strings.Replace(text, `"format":1`, `"format":2`, 1):      "has format 2",
		strings.Replace(text, `"suspend":true`, `"wary":true`, 1): "a later release",
		strings.Replace(text, `"hub-a"`, `""`, 1):                 "names no hub",
	} {
		if _, err := Decode(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSavedFileIsPrivateAndNeverHalfWritten(t *testing.T) {
	want, backup := firstBackup(t)
	path := filepath.Join(t.TempDir(), "hub.backup")
	if err := os.WriteFile(path, []byte("earlier"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Save(path, backup); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}

	backup.Bundles[1].Spec.Resources[0].Raw = []byte("{")
	if err := Save(path, backup); err == nil {
		t.Fatal("saved what cannot be encoded")
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("a failed save changed the file: %v", err)
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("a failed save left %v, %v", files, err)
	}
}

// Each file in testdata is a backup as some release wrote it.
func TestEveryKeptBackupIsReadWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json")
	if err != nil || len(files) < 2 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		want, _ := os.ReadFile(file) // Without it, Decode fails.
		backup, err := Decode(bytes.NewReader(want))
		var got bytes.Buffer
		if err == nil {
			err = Encode(&got, backup)
		}
		if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
			t.Errorf("%s: %v %s", file, err, diff)
		}
		if _, err := Decode(bytes.NewReader(bytes.Replace(want, []byte("YXJjaGl2ZQ=="), []byte("b3RoZXI="), 1))); backup != nil && len(backup.Charts) > 0 && err == nil {
			t.Errorf("%s: a chart with another digest is accepted", file)
		}
	}
}
