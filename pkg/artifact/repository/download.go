package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
)

const fetchTimeout = 2 * time.Minute

// download is one fetch.
type download struct {
	source     artifact.Source
	repository *url.URL
	reach      integration.Reach
	turns      *turns
	place      place
	// through is the name of the Integration, if there is one.
	through     string
	plainHTTP   bool
	credentials integration.Credentials
	client      *http.Client
}

func (c *download) fetch(ctx context.Context) (archive []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if c.repository.Scheme == integration.SchemeOCI {
		archive, err = c.fromRegistry(ctx, c.repository.JoinPath(c.source.Name), c.source.Version)
	} else {
		archive, err = c.fromIndex(ctx)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
		return nil, fmt.Errorf("it was not fetched within %s", fetchTimeout)
	case err != nil:
		return nil, integration.WithoutURL(err, c.repository)
	case c.source.Digest != "" && chart.Digest(archive) != c.source.Digest:
		return nil, wrongContent("the archive has the digest %s, and the Bundle asks for %s",
			chart.Digest(archive), c.source.Digest)
	}
	if err := chart.CheckArchive(archive, nil); err != nil {
		return nil, contentError{err}
	}
	return archive, nil
}

// refusal explains an answer that is an error.
func (c *download) refusal(code int, what string) error {
	answer := fmt.Sprintf("%d %s", code, http.StatusText(code))
	switch {
	case code != http.StatusUnauthorized && code != http.StatusForbidden:
		return fmt.Errorf("the server answers %s for %s", answer, what)
	case c.credentials.SignsIn():
		return fmt.Errorf("the server answers %s to the credentials of Integration %s", answer, c.through)
	}
	return fmt.Errorf("the server answers %s; if it needs credentials, an Integration's secretRef gives them", answer)
}

// readAtMost reads a body, unless it is longer than a limit.
func readAtMost(body io.Reader, limit int64, tooLarge error) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	switch {
	case int64(len(data)) > limit:
		return nil, contentError{tooLarge}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the server's answer is cut short")
	}
	return data, err
}
