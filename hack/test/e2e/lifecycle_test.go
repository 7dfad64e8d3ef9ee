package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// TestServerLifecycle has a hub of its own, so that the log holds no refusal that another test provoked.
func TestServerLifecycle(t *testing.T) {
	t.Parallel()
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])
	h := newHub(t, fleet.Options{
		Borrow: shared.Members[:1],
		Values: map[string]any{"encryptionSecret": "keys"},
		Secrets: map[string]map[string][]byte{"keys": {"config.yaml": fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: ["*.federation.flotilla.dev"]
  providers: [{secretbox: {keys: [{name: first, secret: %q}]}}]
`, key)}},
	})
	namespace := h.namespace(t)
	password := rand.Text()
	store := func(t *testing.T) {
		// The filler makes it worth compressing.
		h.applyBundle(t, namespace, "secret", fmt.Sprintf(`
placement: {clusterSelector: {}}
resources:
- {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %q, filler: %q}}
`, password, strings.Repeat("filler ", 2000)))
		h.waitReady(t, namespace, "secret")
	}
	store(t)

	t.Run("a second server on the same data folder is refused", func(t *testing.T) {
		second, err := h.NewServer()
		must(t, err)
		second.DataDir = h.Server.DataDir
		err = second.Start(t.Context())
		if err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), h.Server.DataDir) {
			t.Errorf("got %v, want an exit that names the folder", err)
		}
		_, err = h.Server.Get(t.Context(), "/readyz")
		must(t, err)
	})
	t.Run("SIGTERM ends it cleanly, with a watch open, and loses nothing", func(t *testing.T) {
		watch, err := h.api.Bundles(namespace).Watch(t.Context(), metav1.ListOptions{})
		must(t, err)
		defer watch.Stop()
		must(t, h.Server.Stop())
		must(t, h.Server.Start(t.Context()))
		bundle, err := h.api.Bundles(namespace).Get(t.Context(), "secret", metav1.GetOptions{})
		must(t, err)
		if !holds(bundle.Spec.Resources[0].Raw, password) {
			t.Error("the Bundle came back without its Secret")
		}
	})
	t.Run("the shipped RBAC is enough", func(t *testing.T) {
		if lines := h.logLines(t, "forbidden"); len(lines) > 0 {
			t.Errorf("the log has:\n%s", strings.Join(lines, "\n"))
		}
	})
	t.Run("Secret text is in the data folder only without encryption", func(t *testing.T) {
		must(t, h.Server.Stop())
		if files := filesHolding(t, h.Server.DataDir, password); len(files) > 0 {
			t.Errorf("the password is in %v", files)
		}
		h.Server.DataDir = filepath.Join(h.Dir, "unencrypted")
		must(t, h.Server.Start(t.Context(), "--encryption-provider-config="))
		must(t, h.Join(t.Context(), h.Members[0]))
		store(t)
		if files := filesHolding(t, h.Server.DataDir, password); len(files) == 0 {
			t.Error("the search cannot find the password even where it is not encrypted")
		}
	})
}

// filesHolding returns the files under dir with text in them, or in a zstd frame anywhere in them.
func filesHolding(t *testing.T, dir, text string) (files []string) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	must(t, err)
	defer decoder.Close()
	magic := []byte{0x28, 0xb5, 0x2f, 0xfd}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		found := holds(data, text)
		for at := bytes.Index(data, magic); at >= 0 && !found; at = bytes.Index(data, magic) {
			must(t, decoder.Reset(bytes.NewReader(data[at:])))
			plain, _ := io.ReadAll(decoder) // What follows the frame is not zstd, so this always ends in an error.
			found, data = holds(plain, text), data[at+len(magic):]
		}
		if found {
			files = append(files, path)
		}
		return nil
	}))
	return files
}

func holds(data []byte, text string) bool {
	return bytes.Contains(data, []byte(text)) || bytes.Contains(data, []byte(base64.StdEncoding.EncodeToString([]byte(text))))
}
