package apiserver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/watches"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// previewShare is how many previews of one namespace run at once. Each makes requests to members.
	previewShare    = 2
	previewTotal    = 8
	previewPatience = 5 * time.Second

	// transferShare bounds the bytes of the bodies and objects that one namespace's requests carry.
	transferShare = 32 << 20
	transferTotal = 96 << 20

	// decodeShare bounds the weight of the manifests that they decode, each several times over. A request of over
	// heavyWeight counts as minDecode at least. That is over half the share, so a namespace keeps only one core busy.
	decodeShare = manifest.MaxWeight
	decodeTotal = 3 * minDecode
	heavyWeight = 1 << 20
	minDecode   = manifest.MaxWeight * 9 / 16

	// patience is how long a request waits at a gate before its client is told to try again.
	patience = 20 * time.Second
)

// gates give each namespace a share of what large requests need. Small ones pass them all.
type gates struct {
	ledger                       *quota.Ledger
	previews, transfers, decodes *budget.Gate
	turns                        *budget.Gate
	watches                      *watches.Limits
}

func newGates(ledger *quota.Ledger) *gates {
	return &gates{
		ledger: ledger, previews: budget.NewGate(previewShare, previewTotal), turns: budget.NewTurns(),
		transfers: budget.NewGate(transferShare, transferTotal), decodes: budget.NewGate(decodeShare, decodeTotal),
		watches: watches.NewLimits(),
	}
}

// passage is one request on its way through the gates, which it always takes in the same order.
type passage struct {
	*gates
	info *request.RequestInfo
	// exempt is true of the server's own requests, which a request that holds a place may be waiting for.
	// Its workers' shares bound them, but for creating a revision and patching a finalizer, which decode the manifests.
	exempt bool
	budget.Request
	entered []func()
}

// guard lets a request through to the API once there is room for it, and its body has been prepared.
func (g *gates) guard(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		info, _ := request.RequestInfoFrom(ctx)
		if info == nil || !info.IsResourceRequest {
			api.ServeHTTP(w, r)
			return
		}
		if info.Verb == "watch" {
			g.serveWatch(api, w, r)
			return
		}
		exempt := admission.FromLoopback(ctx) && info.Verb != "create" && info.Verb != "patch"
		p := &passage{gates: g, info: info, exempt: exempt}
		p.Request = budget.Request{
			Context:      ctx,
			Turns:        g.turns,
			Leave:        p.leave,
			MetadataOnly: wantsOnlyMetadata(r, info),
		}
		defer p.leave()
		var err error
		if info.Subresource == "preview" {
			// A preview keeps this place to its end, and gives up the others before its dry run.
			err = p.enter(g.previews, 1, previewPatience, "previews")
			if err == nil {
				defer p.entered[0]()
				p.entered = nil
			}
		}
		if err == nil {
			err = p.pass(r)
		}
		if err != nil {
			responsewriters.ErrorNegotiated(err, codecs, v1alpha1.SchemeGroupVersion, w, r)
			return
		}
		if p.Turns == nil {
			// The generic server answers as soon as its context ends, and leaves a write running. A client that
			// hung up again and again could start any number that way. Validation still ends with the request.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			defer cancel()
		}
		api.ServeHTTP(w, r.WithContext(budget.WithRequest(ctx, &p.Request)))
	})
}

// serveWatch holds the watch of a user to that user's limits. The server's own watches have none.
func (g *gates) serveWatch(api http.Handler, w http.ResponseWriter, r *http.Request) {
	caller, known := request.UserFrom(r.Context())
	if !known || admission.FromLoopback(r.Context()) {
		api.ServeHTTP(w, r)
		return
	}
	ctx, done, err := g.watches.Admit(r.Context(), caller.GetName(), asksFirstFor(r, "PartialObjectMetadata"))
	if err != nil {
		responsewriters.ErrorNegotiated(err, codecs, v1alpha1.SchemeGroupVersion, w, r)
		return
	}
	defer done()
	// Each event would be compressed on its own, for each watcher. That saves little, and takes a megabyte to do.
	r.Header.Del("Accept-Encoding")
	api.ServeHTTP(w, r.WithContext(ctx))
}

// pass waits for room to read the request and what it asks for, and then for room to decode them.
func (p *passage) pass(r *http.Request) error {
	stored := p.stored()
	size := r.ContentLength
	if size < 0 && r.Method != http.MethodGet {
		size = maxRequestBytes
	}
	if transfer := max(size, stored.Decoded); transfer > budget.Light {
		if err := p.enter(p.transfers, transfer, patience, "large requests"); err != nil {
			return err
		}
	}
	if size <= 0 {
		return nil
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	if err := checkBulk(body); err != nil {
		return err
	}
	weight := int64(weighBody(body))
	if err := checkWeight(p.info, weight, stored.Weight); err != nil {
		return err
	}
	weight += stored.Weight
	if weight > heavyWeight && r.Method != http.MethodDelete && !p.exempt {
		if err := p.enter(p.decodes, max(weight, minDecode), patience, "large writes"); err != nil {
			return err
		}
		p.Turns = nil
	}
	body, err = prepareBody(r, body)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	return nil
}

// stored returns the size of what is stored under the name of the request, or in the collection that it reads.
func (p *passage) stored() quota.Record {
	key, kept := quota.KeyOf(p.info.Resource, p.info.Namespace, p.info.Name)
	if kept && p.info.Name != "" {
		return p.ledger.Get(key)
	}
	scope, kept := quota.ScopeOf(p.info.Resource, p.info.Namespace)
	var collection quota.Record
	if kept && p.info.Verb != "create" && !p.exempt {
		collection.Decoded = p.ledger.Measure(scope)
	}
	return collection
}

func (p *passage) enter(gate *budget.Gate, weight int64, patience time.Duration, what string) error {
	if p.exempt {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.Context, patience)
	defer cancel()
	leave, err := gate.Enter(ctx, p.info.Namespace, weight)
	if err != nil {
		message := fmt.Sprintf("too many %s are under way, in this namespace or in all; try again", what)
		return apierrors.NewTooManyRequests(message, 1)
	}
	p.entered = append(p.entered, leave)
	return nil
}

// leave may be called more than once, and from any goroutine once the request has passed.
func (p *passage) leave() {
	for _, leave := range p.entered {
		leave()
	}
}

// wantsOnlyMetadata reports whether a list is only for the names of its objects. That is so of
// a metadata client, which names that form first, and of deleting a collection.
func wantsOnlyMetadata(r *http.Request, info *request.RequestInfo) bool {
	return info.Verb == "deletecollection" || asksFirstFor(r, "PartialObjectMetadataList")
}

// asksFirstFor reports whether a client's first choice is to get its answer as another kind.
func asksFirstFor(r *http.Request, kind string) bool {
	first, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	return strings.Contains(first, ";as="+kind+";")
}
