package integration

import (
	"errors"
	"fmt"
	"net/url"
)

// WithoutURL takes the URL out of the error of a request, because it may be a signed one that a redirect gave.
// It names the host instead, unless that is the repository's.
func WithoutURL(err error, repository *url.URL) error {
	failure, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	failed, parseErr := url.Parse(failure.URL)
	if parseErr != nil || failed.Host == "" || Authority(failed) == Authority(repository) {
		return failure.Err
	}
	return fmt.Errorf("the server leads to %s: %w", failed.Host, failure.Err)
}
