package budget

import "context"

// Request is the part of the server that one request to its API holds.
type Request struct {
	// Context ends with the request. The one that handlers get may outlast it, so that the
	// request keeps its place for as long as a step that cannot be interrupted goes on.
	Context context.Context
	// Turns is where its computations wait. It is nil if the request has waited for its turn already.
	Turns *Gate
	// Leave gives up the request's place. A handler calls it before it makes a request of its own.
	Leave func()
	// MetadataOnly is true if the answer will leave out the content of the objects.
	MetadataOnly bool
}

type requestKey struct{}

// WithRequest returns a context from which RequestOf gives the request.
func WithRequest(ctx context.Context, request *Request) context.Context {
	return context.WithValue(ctx, requestKey{}, request)
}

// RequestOf returns the request of a context, or one that holds nothing.
func RequestOf(ctx context.Context) *Request {
	if request, ok := ctx.Value(requestKey{}).(*Request); ok {
		return request
	}
	return &Request{Context: ctx, Leave: func() {}}
}

// Meter returns a meter for one computation of the request.
func (r *Request) Meter(namespace string) *Meter { return NewMeter(r.Context, r.Turns, namespace) }
