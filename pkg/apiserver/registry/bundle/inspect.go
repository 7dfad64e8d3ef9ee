package bundle

import (
	"context"
	"errors"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Inspector looks into a member on behalf of a Bundle, for the user of the context.
type Inspector interface {
	Tree(ctx context.Context, b *v1alpha1.Bundle, member string) (*v1alpha1.Tree, error)
	Log(ctx context.Context, b *v1alpha1.Bundle, options *v1alpha1.LogOptions) (io.ReadCloser, error)
}

// toInspect returns no more of a Bundle than an Inspector needs, and gives up the request's
// place among the large ones. A member may take long to answer, and a log lasts for hours.
func (r *resource) toInspect(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	defer budget.RequestOf(ctx).Leave()
	b, err := r.stored(ctx, name)
	if err != nil {
		return nil, err
	}
	slim := &v1alpha1.Bundle{Status: b.Status}
	slim.Namespace = b.Namespace
	slim.Name = b.Name
	slim.Spec.Health = b.Spec.Health
	return slim, nil
}

type tree struct {
	bundles   *resource
	inspector Inspector
}

var _ rest.GetterWithOptions = (*tree)(nil)

func (*tree) New() runtime.Object { return &v1alpha1.Tree{} }

func (*tree) Destroy() {}

func (*tree) NewGetOptions() (runtime.Object, bool, string) {
	return &v1alpha1.TreeOptions{}, false, ""
}

func (t *tree) Get(ctx context.Context, name string, query runtime.Object) (runtime.Object, error) {
	options := query.(*v1alpha1.TreeOptions)
	if err := invalid("TreeOptions", name, validation.TreeOptions(options)); err != nil {
		return nil, err
	}
	b, err := t.bundles.toInspect(ctx, name)
	if err != nil {
		return nil, err
	}
	return t.inspector.Tree(ctx, b, options.Member)
}

type log struct {
	bundles   *resource
	inspector Inspector
}

var _ interface {
	rest.GetterWithOptions
	rest.StorageMetadata
} = (*log)(nil)

func (l *log) New() runtime.Object { return l.bundles.New() }

func (*log) Destroy() {}

func (*log) ProducesMIMETypes(string) []string { return []string{"text/plain"} }

func (*log) ProducesObject(string) any { return "" }

func (*log) NewGetOptions() (runtime.Object, bool, string) { return &v1alpha1.LogOptions{}, false, "" }

func (l *log) Get(ctx context.Context, name string, query runtime.Object) (runtime.Object, error) {
	options := query.(*v1alpha1.LogOptions)
	if err := invalid("LogOptions", name, validation.LogOptions(options, request.NamespaceValue(ctx))); err != nil {
		return nil, err
	}
	b, err := l.bundles.toInspect(ctx, name)
	if err != nil {
		return nil, err
	}
	return stream(func(ctx context.Context) (io.ReadCloser, error) { return l.inspector.Log(ctx, b, options) }), nil
}

// stream is opened by the generic server, which then also closes it.
type stream func(context.Context) (io.ReadCloser, error)

var _ rest.ResourceStreamer = stream(nil)

func (stream) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (s stream) DeepCopyObject() runtime.Object { return s }

func (s stream) InputStream(
	ctx context.Context, _, _ string,
) (_ io.ReadCloser, flush bool, contentType string, _ error) {
	body, err := s(ctx)
	if err != nil {
		return nil, false, "", err
	}
	return abortOnError{body, ctx}, true, "text/plain", nil
}

// abortOnError breaks the answer off if its source breaks. The generic server would end it as if the log were complete.
type abortOnError struct {
	io.ReadCloser
	ctx context.Context
}

func (a abortOnError) Read(buffer []byte) (int, error) {
	n, err := a.ReadCloser.Read(buffer)
	switch {
	case err == nil || errors.Is(err, io.EOF) || a.ctx.Err() != nil:
		return n, err
	case n > 0:
		// The next read fails again.
		return n, nil
	}
	panic(http.ErrAbortHandler)
}
