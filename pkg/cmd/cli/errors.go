package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

// The exit codes besides 0. Only diff and wait tell an error from the answer no.
// For the other verbs both are exitNo.
const (
	exitNo = iota + 1
	exitError
	exitGate
	exitTimeout
)

// exit is an answer that has an exit code of its own.
type exit struct {
	code int
	// cause is nil if there is nothing more to print.
	cause error
}

func exitWith(code int, cause error) error { return &exit{code, cause} }

func (e *exit) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.cause) }

// errDifferent is no failure. It carries diff's exit code.
var errDifferent = exitWith(exitNo, nil)

// advisedError says what to do next.
type advisedError struct {
	cause  error
	advice string
}

func advise(err error, format string, args ...any) error {
	return &advisedError{cause: err, advice: fmt.Sprintf(format, args...)}
}

func (a *advisedError) Error() string { return a.cause.Error() + "\n" + a.advice }
func (a *advisedError) Unwrap() error { return a.cause }

// explain adds advice to the failures that any verb can meet on the host.
// Failures in a member have advice of their own.
func (e *env) explain(err error) error {
	var advised *advisedError
	var network *url.Error
	var status apierrors.APIStatus
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case errors.As(err, &advised):
		return err
	case errors.As(err, &network):
		return advise(err, "The host at %s does not answer. Check --context and your kubeconfig.", e.host)
	case !errors.As(err, &status):
		return err
	case apierrors.IsServiceUnavailable(err):
		return advise(err, "The host cannot reach Flotilla's server. What was delivered keeps running. To see why:\n"+
			"  kubectl logs -n flotilla-system deployment/flotilla\n  kubectl describe apiservice %s", hub.APIService)
	case meansNotInstalled(err, status):
		return advise(fmt.Errorf("the cluster at %s does not run Flotilla", e.host),
			"Choose the host with --context, or install the server there.")
	case apierrors.IsUnauthorized(err):
		return advise(err, "The host at %s does not accept your credentials. Log in again.", e.host)
	case meansMissingRight(err):
		return advise(err, "Ask the host's administrator for the right. The ClusterRoles flotilla:admin, "+
			"flotilla:tenant, flotilla:approver, flotilla:member-approver, flotilla:emergency, flotilla:backup, "+
			"flotilla:ci, flotilla:proxy and flotilla:viewer hold the usual ones.")
	}
	return err
}

// meansNotInstalled reports whether the host lacks Flotilla's API itself, and not just one object.
func meansNotInstalled(err error, status apierrors.APIStatus) bool {
	if !apierrors.IsNotFound(err) {
		return false
	}
	details := status.Status().Details
	lacksAPIService := details != nil && details.Name == hub.APIService
	return lacksAPIService || !hub.IsMissing(err)
}

// meansMissingRight reports whether a role would help. A request is also forbidden if it exceeds a quota,
// or one of the limits that the server's --namespace-* flags set.
func meansMissingRight(err error) bool {
	if !apierrors.IsForbidden(err) {
		return false
	}
	overLimit := strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), " --namespace-")
	return !overLimit
}
