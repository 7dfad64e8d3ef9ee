package repository

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
)

const (
	maxIndexBytes = 64 << 20
	// maxParsedBytes bounds the YAML that is parsed, which takes dozens of times its size.
	maxParsedBytes = 8 << 20
)

// indexEntry is one version of a chart in an index.
type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

func (c *download) indexURL() *url.URL { return c.repository.JoinPath("index.yaml") }

func (c *download) getIndex(ctx context.Context) ([]byte, error) {
	tooLarge := fmt.Errorf("the index is larger than %d MiB", maxIndexBytes>>20)
	return c.get(ctx, c.indexURL(), "index.yaml", maxIndexBytes, tooLarge)
}

// fromIndex looks the chart up in the repository's index.yaml, and fetches it from where that says.
func (c *download) fromIndex(ctx context.Context) ([]byte, error) {
	index, err := c.getIndex(ctx)
	if err != nil {
		return nil, err
	}
	leave, err := c.turns.enterParsing(ctx, c.place, len(index))
	if err != nil {
		return nil, err
	}
	entry, err := findEntry(index, c.source.Name, c.source.Version)
	leave()
	if err != nil {
		return nil, err
	}
	location, err := c.indexURL().Parse(entry.URLs[0])
	switch {
	case err != nil:
		return nil, wrongContent("the index has no valid URL for it")
	case location.Scheme == integration.SchemeOCI:
		var reference string
		location.Path, reference = splitReference(location.Path, entry.Version)
		return c.fromRegistry(ctx, location, reference)
	case location.Scheme != "https" && location.Scheme != c.repository.Scheme:
		return nil, wrongContent("the index gives a URL for it that does not begin with https://")
	}
	archive, err := c.get(ctx, location, "the archive", chart.MaxPacked, chart.ErrTooLarge)
	if err != nil {
		return nil, err
	}
	// A digest in the Bundle counts instead of the one in the index, and fetch checks it.
	if c.source.Digest == "" {
		if err := checkListedDigest(archive, entry); err != nil {
			return nil, err
		}
	}
	return archive, nil
}

// checkListedDigest returns an error if the index lists a digest, and the archive has another.
func checkListedDigest(archive []byte, entry indexEntry) error {
	listed := "sha256:" + strings.TrimPrefix(entry.Digest, "sha256:")
	if !chart.IsDigest(listed) || listed == chart.Digest(archive) {
		return nil
	}
	// If what was served is no chart at all, that is the more useful thing to say.
	if err := chart.CheckArchive(archive, nil); err != nil {
		return contentError{err}
	}
	return wrongContent("the archive has the digest %s, and the index says %s; "+
		"to take it all the same, set the chart's digest", chart.Digest(archive), listed)
}

// splitReference parts the path of an oci:// URL from its digest, or else its tag, or else gives it the version.
func splitReference(path, version string) (repository, reference string) {
	path, digest, _ := strings.Cut(path, "@")
	path, tag, _ := strings.Cut(path, ":")
	return path, cmp.Or(digest, tag, version)
}

func (c *download) get(ctx context.Context, at *url.URL, what string, limit int64, tooLarge error) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, err
	}
	c.credentials.Authorize(request)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, c.refusal(response.StatusCode, what)
	case response.ContentLength > limit:
		return nil, contentError{tooLarge}
	}
	return readAtMost(response.Body, limit, tooLarge)
}

// findEntry returns a version of a chart, which has a URL.
func findEntry(index []byte, name, version string) (indexEntry, error) {
	entries, err := entriesOf(index, name)
	if err != nil {
		return indexEntry{}, err
	}
	if len(entries) == 0 {
		return indexEntry{}, wrongContent("the repository has no chart of that name")
	}
	i := slices.IndexFunc(entries, func(e indexEntry) bool {
		return strings.TrimPrefix(e.Version, "v") == strings.TrimPrefix(version, "v") && len(e.URLs) > 0
	})
	if i < 0 {
		return indexEntry{}, wrongContent("the repository does not have that version; the first that it lists is %s",
			entries[0].Version)
	}
	return entries[i], nil
}

// entriesOf parses no more of an index than it has to. Large ones are all written by Helm, or are JSON.
func entriesOf(index []byte, name string) (entries []indexEntry, _ error) {
	if gjson.ValidBytes(index) {
		found := gjson.GetBytes(index, "entries."+gjson.Escape(name))
		if !found.Exists() {
			return nil, nil
		}
		if err := json.Unmarshal([]byte(found.Raw), &entries); err != nil {
			return nil, errors.New("index.yaml is not the index of a chart repository")
		}
		return entries, nil
	}
	section := sectionOf(index, name)
	if section != nil && len(section) <= maxParsedBytes {
		// A section may not parse by itself, as when it uses an anchor from elsewhere. The whole index is tried then.
		if err := yaml.Unmarshal(section, &entries); err == nil {
			return entries, nil
		}
	}
	if len(index) > maxParsedBytes {
		if section == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("its part of the index is malformed, or larger than %d MiB", maxParsedBytes>>20)
	}
	var whole struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	if err := yaml.Unmarshal(index, &whole); err != nil || whole.Entries == nil {
		return nil, errors.New("index.yaml is not the index of a chart repository")
	}
	return whole.Entries[name], nil
}

// sectionOf returns the lines under a chart's name, if that stands indented by two spaces, or else nil.
func sectionOf(index []byte, name string) []byte {
	_, rest, found := bytes.Cut(index, []byte("\n  "+name+":\n"))
	if !found {
		_, rest, found = bytes.Cut(index, []byte("\n  "+name+":\r\n"))
	}
	if !found {
		return nil
	}
	read, end := 0, 0
	for line := range bytes.Lines(rest) {
		isWithin := bytes.HasPrefix(line, []byte("   ")) || bytes.HasPrefix(line, []byte("  -"))
		text := bytes.TrimSpace(line)
		saysNothing := len(text) == 0 || text[0] == '#'
		if !isWithin && !saysNothing {
			break
		}
		read += len(line)
		if isWithin {
			end = read
		}
	}
	return rest[:end]
}
