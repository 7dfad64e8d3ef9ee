package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/utils/clock"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// These bound the list of one repository's tags, and the requests for it.
const (
	maxTags     = 100_000
	maxTagPages = 1000
)

// Registry is a repository in an OCI registry whose artifacts are folders, as `flux push artifact` makes them.
type Registry struct {
	options    checkout.Options
	download   *download
	repository *remote.Repository
	transport  *pacedTransport
}

var _ checkout.Remote = (*Registry)(nil)

// OpenRegistry reads the credentials, and sends no request.
func OpenRegistry(access integration.Access, options checkout.Options) (*Registry, error) {
	c, transport, err := openDownload(access, options)
	if err != nil {
		return nil, err
	}
	repository, err := remote.NewRepository(access.URL.Host + access.URL.Path)
	if err != nil || repository.Reference.Reference != "" {
		return nil, checkout.Faultf("the URL must be in lower case, with no tag or digest; ref has those")
	}
	repository.PlainHTTP = c.plainHTTP
	repository.Client = c.registryClient()
	return &Registry{options: options, download: c, repository: repository, transport: transport}, nil
}

// openDownload returns a download whose answers are read at the pace of the transport's call.
func openDownload(access integration.Access, options checkout.Options) (*download, *pacedTransport, error) {
	credentials, err := access.Credentials()
	if err != nil {
		return nil, nil, err
	}
	c := &download{
		repository:  access.URL,
		reach:       access.Reach,
		through:     access.Through,
		plainHTTP:   access.PlainHTTP,
		credentials: credentials,
		client:      integration.NewClient(access.Reach, credentials),
	}
	transport := &pacedTransport{next: c.client.Transport, clock: options.Clock}
	c.client.Transport = transport
	return c, transport, nil
}

// Resolve returns the digest of the manifest that a ref stands for. For a digest it sends no request.
func (r *Registry) Resolve(ctx context.Context, ref checkout.Ref) (checkout.Target, error) {
	switch {
	case ref.Branch+ref.Commit != "":
		return checkout.Target{}, checkout.Faultf("a registry has tags and digests, and no branches or commits")
	case ref.Digest != "" && !chart.IsDigest(ref.Digest):
		return checkout.Target{}, checkout.Faultf("a digest must be sha256: and 64 hexadecimal digits")
	case ref.Digest != "" || chart.IsDigest(ref.Name):
		return checkout.Target{ID: cmp.Or(ref.Digest, ref.Name)}, nil
	}
	// A tag cannot hold a plus.
	tag := strings.ReplaceAll(cmp.Or(ref.Tag, ref.Name, "latest"), "+", "_")
	if ref.Version != "" {
		highest, err := checkout.NewHighest(ref.Version)
		if err == nil {
			err = r.EachTag(ctx, func(tag string) { highest.Offer(tag) })
		}
		if err == nil {
			tag, err = highest.Tag()
		}
		if err != nil {
			return checkout.Target{}, err
		}
	}
	var manifest ocispec.Descriptor
	err := r.call(ctx, "the tag "+checkout.Line(tag), func(ctx context.Context) (err error) {
		manifest, err = r.repository.Resolve(ctx, tag)
		return err
	})
	if err == nil && !chart.IsDigest(string(manifest.Digest)) {
		err = checkout.Faultf("the registry does not name the tag %s by SHA-256", tag)
	}
	if err != nil {
		return checkout.Target{}, err
	}
	return checkout.Target{ID: string(manifest.Digest), Name: tag}, nil
}

// EachTag goes through all pages of the repository's tags. It leaves out what no registry allows as a tag.
func (r *Registry) EachTag(ctx context.Context, take func(tag string)) error {
	var pages, tags int
	return r.call(ctx, "that repository", func(ctx context.Context) error {
		return r.repository.Tags(ctx, "", func(page []string) error {
			pages++
			tags += len(page)
			if pages > maxTagPages || tags > maxTags {
				return checkout.Faultf("it has more than %d tags, or %d pages of them", maxTags, maxTagPages)
			}
			for _, tag := range page {
				if manifest.IsImageTag(tag) {
					take(tag)
				}
			}
			return nil
		})
	})
}

// CheckManifest returns a *checkout.Fault unless the repository has the manifest with a digest.
func (r *Registry) CheckManifest(ctx context.Context, digest string) error {
	return r.call(ctx, digest, func(ctx context.Context) error {
		_, err := r.repository.Resolve(ctx, digest)
		return err
	})
}

// Fetch returns the files of an artifact. A layer comes whole, so held helps only if it is the very same artifact.
func (r *Registry) Fetch(
	ctx context.Context, target checkout.Target, held *checkout.Checkout,
) (*checkout.Checkout, error) {
	if held != nil && held.ID == target.ID {
		return held, nil
	}
	var fetched *checkout.Checkout
	err := r.call(ctx, "the artifact "+target.ID, func(ctx context.Context) (err error) {
		fetched, err = r.fetch(ctx, target.ID)
		return err
	})
	return fetched, err
}

func (r *Registry) fetch(ctx context.Context, digest string) (*checkout.Checkout, error) {
	manifest, err := r.fetchManifest(ctx, digest)
	if err != nil {
		return nil, err
	}
	layer, err := folderLayerOf(manifest)
	if err != nil {
		return nil, err
	}
	if err := r.options.Limits.CheckTransfer(layer.Size); err != nil {
		return nil, err
	}
	blob, err := r.repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	top, err := unpackLayer(blob, layer, r.options.Limits)
	if err != nil {
		return nil, err
	}
	// Flux says there which commit the artifact was made from.
	annotations := manifest.Annotations
	created, _ := time.Parse(time.RFC3339, annotations[ocispec.AnnotationCreated]) // Anything else gives no time.
	return &checkout.Checkout{
		ID:          digest,
		Author:      checkout.Line(annotations[ocispec.AnnotationAuthors]),
		Subject:     checkout.Line(annotations[ocispec.AnnotationRevision]),
		Time:        created.UTC(),
		Tree:        top,
		Transferred: layer.Size,
	}, nil
}

func (r *Registry) fetchManifest(ctx context.Context, digest string) (ocispec.Manifest, error) {
	var manifest ocispec.Manifest
	_, body, err := r.repository.FetchReference(ctx, digest)
	if err != nil {
		return manifest, err
	}
	defer body.Close()
	tooLarge := fmt.Errorf("its manifest is larger than %d MiB", maxManifestBytes>>20)
	text, err := readAtMost(body, maxManifestBytes, tooLarge)
	if err != nil {
		return manifest, err
	}
	if chart.Digest(text) != digest {
		return manifest, checkout.Faultf("the registry served another manifest than the digest names")
	}
	_ = json.Unmarshal(text, &manifest) // What is no manifest has no layers.
	return manifest, nil
}

// call makes some requests within the limits of time, and explains their error. what names the thing that is asked for.
func (r *Registry) call(ctx context.Context, what string, requests func(context.Context) error) error {
	ctx, pace := checkout.Begin(ctx, r.options)
	r.transport.pace = pace
	r.transport.retryAfter = 0
	err := pace.End(requests(ctx))
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	content, isContent := errors.AsType[contentError](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound) || (answered && answer.StatusCode == http.StatusNotFound):
		return checkout.Faultf("the registry does not have %s", what)
	case errors.Is(err, errdef.ErrInvalidReference):
		return checkout.Faultf("%s has a name that a registry does not allow", what)
	case isContent:
		return &checkout.Fault{Err: content.error}
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return r.download.refusal(http.StatusUnauthorized, what)
	case answered && r.transport.retryAfter > 0:
		return &checkout.Busy{Err: r.download.refusal(answer.StatusCode, what), Wait: r.transport.retryAfter}
	case answered:
		return r.download.refusal(answer.StatusCode, what)
	}
	return integration.WithoutURL(err, r.download.repository)
}

// pacedTransport has each answer read at the pace of the call that is under way.
type pacedTransport struct {
	next  http.RoundTripper
	clock clock.PassiveClock
	pace  *checkout.Pace
	// retryAfter is how long the last answer asked to be left alone.
	retryAfter time.Duration
}

func (t *pacedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	t.retryAfter = call.RetryAfter(response.Header, t.clock.Now())
	response.Body = struct {
		io.Reader
		io.Closer
	}{t.pace.Reader(response.Body), response.Body}
	return response, nil
}
