package compact

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var library = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func encodeBundle(t testing.TB, kind string, members int) []byte {
	bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	bundle.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(kind))
	for i := range members {
		entry := v1alpha1.ClusterStatus{Name: fmt.Sprint("member-", i), State: v1alpha1.StateReady}
		bundle.Status.Clusters = append(bundle.Status.Clusters, entry)
	}
	data, err := runtime.Encode(library, bundle)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestItDecodesAsTheLibraryDoes(t *testing.T) {
	whole := encodeBundle(t, v1alpha1.KindBundle, 100)
	inputs := map[string][]byte{
		"a Bundle":        whole,
		"a ClusterBundle": encodeBundle(t, v1alpha1.KindClusterBundle, 100),
		"no members":      encodeBundle(t, v1alpha1.KindBundle, 0),
		"an unknown kind": encodeBundle(t, "Widget", 100),
		"cut short":       whole[:len(whole)/2],
		"JSON":            []byte("{}"),
	}
	used := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "left over"}}
	targets := []func() runtime.Object{
		func() runtime.Object { return nil },
		func() runtime.Object { return used.DeepCopy() },
		func() runtime.Object { return &v1alpha1.ClusterBundle{} },
		func() runtime.Object { return &runtime.Unknown{} },
	}
	for name, data := range inputs {
		for _, into := range targets {
			want, wantKind, wantErr := library.Decode(data, nil, into())
			got, gotKind, gotErr := Serializer{library}.Decode(data, nil, into())
			diff := cmp.Diff([]any{want, wantKind, fmt.Sprint(wantErr)}, []any{got, gotKind, fmt.Sprint(gotErr)})
			if diff != "" {
				t.Errorf("%s, into a %T: %s", name, into(), diff)
			}
		}
	}
}

func TestAClientGetsAListOfExactlyTheSizeNeeded(t *testing.T) {
	data := encodeBundle(t, v1alpha1.KindClusterBundle, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_, _ = w.Write(data)
	}))
	defer server.Close()
	client, err := NewClientset(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	bundle, err := client.FederationV1alpha1().ClusterBundles().Get(t.Context(), "app", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if entries := bundle.Status.Clusters; len(entries) != 100 || cap(entries) != 100 {
		t.Errorf("the list has %d entries and room for %d", len(entries), cap(entries))
	}
}

func BenchmarkDecode(b *testing.B) {
	data := encodeBundle(b, v1alpha1.KindBundle, 1000)
	for name, decoder := range map[string]runtime.Decoder{"library": library, "compact": Serializer{library}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := runtime.Decode(decoder, data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
