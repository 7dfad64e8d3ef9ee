package repository

import "testing"

func TestAnIndexNamesAChartInARegistryByDigestTagOrVersion(t *testing.T) {
	for path, want := range map[string]string{"/a/b": "1.0.0", "/a/b:2": "2", "/a/b@sha256:0": "sha256:0", "/a/b:2@sha256:0": "sha256:0"} {
		if repository, reference := splitReference(path, "1.0.0"); repository != "/a/b" || reference != want {
			t.Errorf("%s: got %s and %s", path, repository, reference)
		}
	}
}
