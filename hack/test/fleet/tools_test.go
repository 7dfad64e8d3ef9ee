package fleet

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

var kubePrograms = []string{"kube-apiserver", "kube-controller-manager", "kubectl"}

// bareMachine runs hack/tools.sh with a PATH that has no conda client and no Kubernetes program,
// against a stand-in for the official releases.
type bareMachine struct {
	path, tools, releases string
}

func newBareMachine(t *testing.T, corrupt string) bareMachine {
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		program, wantsSum := strings.CutSuffix(path.Base(r.URL.Path), ".sha256")
		switch {
		case !strings.HasPrefix(r.URL.Path, "/v1.34.3/bin/"):
			http.NotFound(w, r)
		case wantsSum:
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(program)))
		case program == corrupt:
			fmt.Fprint(w, "cut short")
		default:
			fmt.Fprint(w, program)
		}
	}))
	t.Cleanup(releases.Close)
	m := bareMachine{path: t.TempDir(), tools: t.TempDir(), releases: releases.URL}
	for _, name := range strings.Fields("bash chmod curl cut dirname ln mkdir mktemp rm sha256sum shasum tr uname") {
		if found, err := exec.LookPath(name); err == nil {
			must(t, os.Symlink(found, filepath.Join(m.path, name)))
		}
	}
	return m
}

func (m bareMachine) find(program string, settings ...string) (string, error) {
	cmd := exec.Command("../../tools.sh", program)
	cmd.Env = append([]string{"PATH=" + m.path, "FLOTILLA_TOOLS=" + m.tools, "FLOTILLA_KUBE_RELEASES=" + m.releases}, settings...)
	out, err := output(cmd)
	return strings.TrimSpace(out), err
}

func putPrograms(t *testing.T, dir, version string, names ...string) {
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho Kubernetes v"+version+"\n"), 0o700))
	}
}

func TestConcurrentDownloadsLeaveOneWholeInstall(t *testing.T) {
	m := newBareMachine(t, "")
	var group errgroup.Group
	for _, program := range kubePrograms {
		group.Go(func() error {
			found, err := m.find(program)
			if err != nil {
				return err
			}
			if content, err := os.ReadFile(found); err != nil || string(content) != program {
				return fmt.Errorf("%s holds %q: %w", found, content, err)
			}
			return nil
		})
	}
	must(t, group.Wait())
	if entries, _ := os.ReadDir(m.tools); len(entries) != 2 {
		t.Errorf("got %v, want one folder and its link", entries)
	}
}

func TestFailedDownloadInstallsNothing(t *testing.T) {
	m := newBareMachine(t, "kubectl")
	for version, want := range map[string]string{
		"1.34.3": "kubectl does not match its checksum",
		"1.34.9": "cannot download",
		"latest": "is not a version",
	} {
		if _, err := m.find("kube-apiserver", "FLOTILLA_KUBE_VERSION="+version); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", version, err, want)
		}
	}
	if entries, _ := os.ReadDir(m.tools); len(entries) != 0 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestSettingThenWholeSetOnPathThenInstall(t *testing.T) {
	m := newBareMachine(t, "")
	wantIn := func(dir string, settings ...string) {
		t.Helper()
		found, err := m.find("kubectl", settings...)
		must(t, err)
		if !strings.HasPrefix(found, dir+"/") {
			t.Errorf("found %s, want one in %s", found, dir)
		}
	}
	putPrograms(t, m.path, "1.34.1", "kubectl")
	wantIn(m.tools)
	putPrograms(t, m.path, "1.33.1", kubePrograms...)
	wantIn(m.tools)
	putPrograms(t, m.path, "1.34.1", kubePrograms...)
	wantIn(m.path)
	chosen := t.TempDir()
	putPrograms(t, chosen, "1.34.0", kubePrograms...)
	wantIn(chosen, "FLOTILLA_KUBE_BIN_1_34="+chosen)
}
