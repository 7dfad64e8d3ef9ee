package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func refusal(code int32, reason metav1.StatusReason, format string, arguments ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, arguments...),
	}}
}

func forbidden(format string, arguments ...any) error {
	return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, format, arguments...)
}

func unreachable(name string, cause error) *apierrors.StatusError {
	return refusal(http.StatusBadGateway, v1alpha1.ReasonMemberUnreachable, "%s: %v", name, cause)
}

// failed returns the answer for a request that the member has not answered, and retires the connection if that may
// be the cause. The error itself goes only to the log, because it can name the member's address.
func (c *connection) failed(ctx context.Context, name string, err error) error {
	switch {
	case ctx.Err() != nil:
		return unreachable(name, errors.New("the member does not answer in time"))
	case errors.Is(err, tunnel.ErrBusy):
		return apierrors.NewTooManyRequests(fmt.Sprintf("%s: %v", name, tunnel.ErrBusy), 1)
	case errors.Is(err, tunnel.ErrOldAgent):
		return refusal(http.StatusNotImplemented, metav1.StatusReasonMethodNotAllowed,
			"the agent of %s is too old for exec, attach, cp and port-forward; "+
				"update it with `flotilla join %[1]s --agent --member-context CONTEXT`", name)
	case errors.Is(err, tunnel.ErrNone):
		return unreachable(name, tunnel.ErrNone)
	}
	c.retire()
	if apierrors.IsUnauthorized(err) {
		// The credential may have been rotated. The member has done nothing, so the client can safely try again.
		answer := unreachable(name, errors.New("the member refuses the hub's credential"))
		answer.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		return answer
	}
	klog.InfoS("A request through the proxy has failed", "member", name, "cause", err)
	return unreachable(name, errors.New("the member does not answer"))
}

// writeError answers with a Status or, for discovery, with plain text.
// Of a Status in an answer to discovery, which is the first thing that it asks for, kubectl would print only "unknown".
func writeError(w http.ResponseWriter, err error, asText bool) {
	status := responsewriters.ErrorToAPIStatus(err)
	result := "refused"
	if status.Code >= http.StatusInternalServerError {
		result = "failed"
	}
	metrics.ProxyRequests.WithLabelValues(result).Inc()
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	if asText {
		http.Error(w, status.Message, int(status.Code))
		return
	}
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}
