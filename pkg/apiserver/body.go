package apiserver

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// withPreparedBody does to a request's body what has to be done before the generic server decodes it.
func withPreparedBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body, err := prepareBody(r)
			if err != nil {
				responsewriters.ErrorNegotiated(err, codecs, v1alpha1.SchemeGroupVersion, w, r)
				return
			}
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		next.ServeHTTP(w, r)
	})
}

func prepareBody(r *http.Request) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("reading the request: %v", err))
	}
	body := buffer.Bytes()
	if len(body) > maxRequestBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxRequestBytes))
	}
	if err := checkBulk(body); err != nil {
		return nil, err
	}
	if r.Method == http.MethodPatch {
		if err := screenPatch(r.Context(), body); err != nil {
			return nil, err
		}
	}
	if isMerge(r) {
		return wrapPatches(body)
	}
	return body, nil
}
