package store

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
)

func TestAWholeValueThatNoProviderTakesIsNotDamaged(t *testing.T) {
	const prefix = "k8s:enc:secretbox:v1:first:"
	file := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [bundles], providers: [{secretbox: {keys: [{name: first, secret: %q}]}}]}]`,
		base64.StdEncoding.EncodeToString(make([]byte, 32))), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := encryptionconfig.LoadEncryptionConfig(t.Context(), file, false, "")
	if err != nil {
		t.Fatal(err)
	}
	encryption := config.Transformers[schema.GroupResource{Resource: "bundles"}]
	packed, err := compression.Pack(bytes.Repeat([]byte("k8s\x00"), 1<<14))
	if err != nil {
		t.Fatal(err)
	}
	for stored, whole := range map[string]bool{
		"k8s\x00plain": true, string(packed): true, "k8s:enc:secretbox:v1:second:data": true,
		"noise": false, prefix + "cut short": false,
	} {
		_, _, err := encryption.TransformFromStorage(t.Context(), []byte(stored), value.DefaultContext("key"))
		if err == nil || lacksKey([]byte(stored), err) != whole {
			t.Errorf("%.30q gives %v, and is to count as whole: %t", stored, err, whole)
		}
	}
}
