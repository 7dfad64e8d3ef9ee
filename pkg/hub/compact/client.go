package compact

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// NewClientset is clientset.NewForConfig with this package's decoder. The generated one takes no other.
func NewClientset(config *rest.Config) (clientset.Interface, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion = new(v1alpha1.SchemeGroupVersion)
	config.APIPath = "/apis"
	config.NegotiatedSerializer = wrapProtobuf(scheme.Codecs.WithoutConversion())
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return clientset.New(client), nil
}

// wrapProtobuf returns serializers for a client, in which that of protobuf is wrapped.
func wrapProtobuf(inner runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	mediaTypes := slices.Clone(inner.SupportedMediaTypes())
	for i, info := range mediaTypes {
		if info.MediaType == runtime.ContentTypeProtobuf {
			mediaTypes[i].Serializer = Serializer{info.Serializer}
		}
	}
	return negotiated{inner, mediaTypes}
}

type negotiated struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func (n negotiated) SupportedMediaTypes() []runtime.SerializerInfo { return n.mediaTypes }
