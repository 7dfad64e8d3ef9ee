package watches

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/utils/lru"
)

// The generic storage passes each value through a transformer, which knows the request, and then through a codec, which
// does not. For a user's watch, the transformer only wraps the value, and the codec makes a packed object of that.

// packedPrefix begins a wrapped value. A header follows as one line of JSON, and then the value as it is stored.
var packedPrefix = []byte("packed\x00")

// These bound the headers that are remembered, so that many watches with selectors decode a value only once.
const (
	maxHeaders     = 1024
	maxHeaderBytes = 4 << 10
)

// header is what is known of a value that has not been decoded. Only Key is set unless the watch has a selector.
type header struct {
	Key, Namespace, Name string
	Labels               map[string]string
}

// packed stands for an object while its event waits.
type packed struct {
	metav1.PartialObjectMetadata
	key string
	// stored is held once, however many watches have the event.
	stored unique.Handle[string]
}

// DeepCopyObject implements runtime.Object.
func (p *packed) DeepCopyObject() runtime.Object {
	return &packed{PartialObjectMetadata: *p.DeepCopy(), key: p.key, stored: p.stored}
}

// selectsKey is in the context of a watch that has a selector.
type selectsKey struct{}

// packer is the transformer of one resource. It wraps values for the watches of users, and passes all others on.
type packer struct {
	value.Transformer
	codec   runtime.Codec
	headers *lru.Cache
}

// TransformFromStorage implements value.Transformer.
func (p *packer) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) ([]byte, bool, error) {
	if ticketOf(ctx) == nil {
		return p.Transformer.TransformFromStorage(ctx, stored, key)
	}
	line, err := p.headerOf(ctx, string(key.AuthenticatedData()), stored)
	if err != nil {
		return nil, false, err
	}
	return slices.Concat(packedPrefix, line, []byte("\n"), stored), false, nil
}

// headerOf returns the encoded header of a value.
func (p *packer) headerOf(ctx context.Context, key string, stored []byte) ([]byte, error) {
	if ctx.Value(selectsKey{}) == nil {
		return json.Marshal(header{Key: key})
	}
	id := fmt.Sprintf("%s %x", key, sha256.Sum256(stored))
	done, err := ticketOf(ctx).takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if line, known := p.headers.Get(id); known {
		return line.([]byte), nil
	}
	object, err := p.decode(ctx, key, stored)
	if err != nil {
		return nil, err
	}
	named := object.(metav1.Object)
	line, err := json.Marshal(header{key, named.GetNamespace(), named.GetName(), named.GetLabels()})
	if err == nil && len(line) <= maxHeaderBytes {
		p.headers.Add(id, line)
	}
	return line, err
}

// unpack returns the object that a packed one stands for.
func (p *packer) unpack(ctx context.Context, object *packed) (runtime.Object, error) {
	decoded, err := p.decode(ctx, object.key, []byte(object.stored.Value()))
	if err != nil {
		return nil, err
	}
	decoded.(metav1.Object).SetResourceVersion(object.ResourceVersion)
	return decoded, nil
}

func (p *packer) decode(ctx context.Context, key string, stored []byte) (runtime.Object, error) {
	data, _, err := p.Transformer.TransformFromStorage(ctx, stored, value.DefaultContext(key))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, err)
	}
	return runtime.Decode(p.codec, data)
}

// packedCodec decodes what a packer has wrapped, and passes on all else.
type packedCodec struct {
	runtime.Codec
}

// Decode implements runtime.Decoder.
func (c packedCodec) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	wrapped, isWrapped := bytes.CutPrefix(data, packedPrefix)
	if !isWrapped {
		return c.Codec.Decode(data, defaults, into)
	}
	line, stored, _ := bytes.Cut(wrapped, []byte("\n"))
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return nil, nil, fmt.Errorf("reading the header of a packed value: %w", err)
	}
	object := &packed{key: h.Key, stored: unique.Make(string(stored))}
	object.ObjectMeta = metav1.ObjectMeta{Namespace: h.Namespace, Name: h.Name, Labels: h.Labels}
	return object, defaults, nil
}
