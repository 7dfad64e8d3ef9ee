package repository

import (
	"context"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// ListVersions waits for a Bundle's turn, and returns the versions of a chart in a repository.
// With no chart, it returns the tags of the repository itself.
func (t SourceTurns) ListVersions(
	ctx context.Context, owner manifest.Owner, access integration.Access, chart string,
) ([]string, error) {
	options, leave, err := t.Enter(ctx, owner, access.URL)
	if err != nil {
		return nil, err
	}
	defer leave()
	if access.URL.Scheme == integration.SchemeOCI {
		return listRegistry(ctx, access, options, chart)
	}
	c, transport, err := openDownload(access, options)
	if err != nil {
		return nil, err
	}
	c.turns = t.turns
	c.place = place{share: owner.Share(), server: integration.Authority(access.URL)}
	ctx, transport.pace = checkout.Begin(ctx, options)
	versions, err := c.listIndex(ctx, chart)
	err = integration.WithoutURL(transport.pace.End(err), c.repository)
	if err != nil && transport.retryAfter > 0 {
		return nil, &checkout.Busy{Err: err, Wait: transport.retryAfter}
	}
	return versions, err
}

func listRegistry(
	ctx context.Context, access integration.Access, options checkout.Options, chart string,
) (versions []string, _ error) {
	if chart != "" {
		address := *access.URL
		address.Path += "/" + chart
		access.URL = &address
	}
	registry, err := OpenRegistry(access, options)
	if err != nil {
		return nil, err
	}
	err = registry.EachTag(ctx, func(tag string) {
		if chart != "" {
			// Helm pushes a version that has a plus under a tag with an underscore.
			tag = strings.ReplaceAll(tag, "_", "+")
		}
		versions = append(versions, tag)
	})
	return versions, err
}

func (c *download) listIndex(ctx context.Context, chart string) (versions []string, _ error) {
	index, err := c.getIndex(ctx)
	if err != nil {
		return nil, err
	}
	leave, err := c.turns.enterParsing(ctx, c.place, len(index))
	if err != nil {
		return nil, err
	}
	defer leave()
	entries, err := entriesOf(index, chart)
	switch {
	case err != nil:
		return nil, err
	case len(entries) == 0:
		return nil, checkout.Faultf("the repository has no chart of that name")
	case len(entries) > maxTags:
		return nil, checkout.Faultf("it has more than %d versions", maxTags)
	}
	for _, entry := range entries {
		if len(entry.URLs) > 0 && manifest.IsImageTag(strings.ReplaceAll(entry.Version, "+", "_")) {
			versions = append(versions, entry.Version)
		}
	}
	return versions, nil
}
