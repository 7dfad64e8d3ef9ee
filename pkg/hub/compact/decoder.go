// Package compact decodes Bundles that have many members into as little memory as they need.
//
// The generated decoder grows status.clusters entry by entry. In a large fleet,
// the lists that it outgrows are a large part of all that the hub allocates.
package compact

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// These are protobuf field numbers, which never change.
const (
	// An object is sent in a runtime.Unknown, which has its type and its message.
	typeField    = 1
	messageField = 2
	// A Bundle has a status, and that has an entry for each member.
	statusField   = 3
	clustersField = 5
)

// manyMembers is the number of entries from which sizing the list is worth it.
const manyMembers = 3

// protobufMagic begins each Kubernetes object in protobuf.
var protobufMagic = []byte("k8s\x00")

// Serializer wraps the protobuf serializer, and decodes to the same objects.
// It is for what the server itself has written, not for the requests of users.
type Serializer struct {
	runtime.Serializer
}

// Decode implements runtime.Decoder.
func (s Serializer) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind := decodeBundle(data, into)
	if object == nil {
		return s.Serializer.Decode(data, defaults, into)
	}
	return object, &kind, nil
}

// decodeBundle returns nil for anything but a well-formed Bundle with many members. The library then has the last word.
func decodeBundle(data []byte, into runtime.Object) (runtime.Object, schema.GroupVersionKind) {
	var none schema.GroupVersionKind
	envelope, isProtobuf := bytes.CutPrefix(data, protobufMagic)
	if !isProtobuf {
		return nil, none
	}
	typeMessage, _ := field(envelope, typeField)
	message, _ := field(envelope, messageField)
	status, _ := field(message, statusField)
	_, members := field(status, clustersField)
	var typeMeta runtime.TypeMeta
	if members < manyMembers || typeMeta.Unmarshal(typeMessage) != nil {
		return nil, none
	}
	kind := schema.FromAPIVersionAndKind(typeMeta.APIVersion, typeMeta.Kind)
	object, bundle := target(kind, into)
	if object == nil {
		return nil, none
	}
	// Unmarshal appends to the list that it finds.
	*bundle = v1alpha1.Bundle{}
	bundle.Status.Clusters = make([]v1alpha1.ClusterStatus, 0, members)
	if bundle.Unmarshal(message) != nil {
		return nil, none
	}
	bundle.SetGroupVersionKind(kind)
	return object, kind
}

// target returns the object to decode into, and the same as a Bundle. It returns nil for another kind.
func target(kind schema.GroupVersionKind, into runtime.Object) (runtime.Object, *v1alpha1.Bundle) {
	if kind.GroupVersion() != v1alpha1.SchemeGroupVersion {
		return nil, nil
	}
	if into == nil && kind.Kind == v1alpha1.KindBundle {
		into = &v1alpha1.Bundle{}
	}
	if into == nil && kind.Kind == v1alpha1.KindClusterBundle {
		into = &v1alpha1.ClusterBundle{}
	}
	switch object := into.(type) {
	case *v1alpha1.Bundle:
		if kind.Kind == v1alpha1.KindBundle {
			return object, object
		}
	case *v1alpha1.ClusterBundle:
		if kind.Kind == v1alpha1.KindClusterBundle {
			return object, (*v1alpha1.Bundle)(object)
		}
	}
	return nil, nil
}

// field returns the last value of a field of a message, and how many it has. A message that does not parse has none.
func field(message []byte, wanted protowire.Number) (last []byte, count int) {
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, 0
		}
		if number == wanted && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			last, _ = protowire.ConsumeBytes(message[tagSize:])
			count++
		}
		message = message[size:]
	}
	return last, count
}
