package compression

import (
	"bytes"
	"crypto/aes"
	"testing"

	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
)

var key = value.DefaultContext("/registry/a")

func TestValuesArePackedBeforeTheyAreEncrypted(t *testing.T) {
	block, err := aes.NewCipher(make([]byte, 32))
	if err != nil {
		t.Fatal(err)
	}
	encrypt, err := aestransformer.NewGCMTransformer(block)
	if err != nil {
		t.Fatal(err)
	}
	transformer := Transformer{Next: encrypt}
	for _, repeats := range []int{1, 1 << 20} {
		data := append([]byte("k8s\x00"), bytes.Repeat([]byte("hunter2"), repeats)...)
		stored, err := transformer.TransformToStorage(t.Context(), data, key)
		if err != nil || len(stored) > threshold || bytes.Contains(stored, []byte("hunter2")) {
			t.Fatalf("%d bytes became %d, which must be few and unreadable: %v", len(data), len(stored), err)
		}
		read, _, err := transformer.TransformFromStorage(t.Context(), stored, key)
		if err != nil || !bytes.Equal(read, data) {
			t.Errorf("%d bytes came back as %d: %v", len(data), len(read), err)
		}
	}
}

func TestADamagedValueIsAnError(t *testing.T) {
	packed, err := Pack(bytes.Repeat([]byte("abc"), threshold))
	if err != nil {
		t.Fatal(err)
	}
	packed[len(packed)-1]++
	unencrypted := Transformer{Next: identity.NewEncryptCheckTransformer()}
	if _, _, err := unencrypted.TransformFromStorage(t.Context(), packed, key); err == nil {
		t.Error("a value with a wrong checksum was read")
	}
}
