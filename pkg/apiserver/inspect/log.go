package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion/queryparams"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxLogTime is also for how long a log can outlast its reader's rights, which are checked when it opens.
	maxLogTime  = 4 * time.Hour
	maxLogBytes = 256 << 20
	// maxOwnerReads bounds the search for the Bundle's object among a pod's owners.
	maxOwnerReads = 32
)

// Log opens the log of one of a Bundle's pods. It ends with ctx, or when it is closed.
func (i *Inspector) Log(ctx context.Context, b *v1alpha1.Bundle, options *v1alpha1.LogOptions) (io.ReadCloser, error) {
	leave := i.logs.TryEnter(callerOf(ctx), 1)
	if leave == nil {
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("a user may have %d logs open, and all together %d",
			logShare, logTotal), 0)
	}
	ctx, end := context.WithTimeout(ctx, maxLogTime)
	context.AfterFunc(ctx, leave)
	defer time.AfterFunc(timeLimit, end).Stop()
	v, err := i.enter(ctx, b, options.Member)
	var body io.ReadCloser
	if err == nil {
		body, err = v.openLog(ctx, options)
	}
	if err != nil {
		end()
		return nil, err
	}
	return &logStream{Reader: http.MaxBytesReader(nil, body, maxLogBytes), end: end}, nil
}

type logStream struct {
	io.Reader
	end context.CancelFunc
}

func (s *logStream) Close() error {
	s.end()
	return nil
}

func (v *visit) openLog(ctx context.Context, o *v1alpha1.LogOptions) (io.ReadCloser, error) {
	handle := member.Handle{
		Client: v.Client, Resource: member.PodResource, User: v.user, ID: manifest.ID{
			Namespace: cmp.Or(v.owner.Namespace, o.PodNamespace), Name: o.Pod,
		},
	}
	// The answer is the same whether the pod is missing, is somebody else's, or has an
	// owner that the tenant may not read.
	hint := ""
	if v.user != "" {
		hint = ", or " + v.user + " may not get what owns it"
	}
	stranger := refusal(http.StatusNotFound, metav1.StatusReasonNotFound,
		"the %s has no pod %s in %s%s", v.owner.Kind(), o.Pod, v.name, hint)
	pod, err := handle.Get(ctx)
	if err != nil {
		return nil, v.failed(err)
	} else if pod == nil {
		return nil, stranger
	}
	if ours, err := v.descends(ctx, pod, maxDepth, new(maxOwnerReads)); err != nil &&
		member.StatusOf(err).Code != http.StatusForbidden {
		return nil, v.failed(err)
	} else if !ours {
		return nil, stranger
	}
	query, err := queryparams.Convert(&corev1.PodLogOptions{
		Container: o.Container, Follow: o.Follow, Previous: o.Previous, Timestamps: o.Timestamps,
		SinceSeconds: o.SinceSeconds, SinceTime: o.SinceTime, TailLines: o.TailLines, LimitBytes: o.LimitBytes,
	})
	if err != nil {
		return nil, err
	}
	body, err := handle.Log(ctx, query)
	if member.StatusOf(err).Code >= http.StatusInternalServerError {
		// The member's own words name the address of the node.
		return nil, refusal(http.StatusFailedDependency, v1alpha1.ReasonRequestFailed,
			"%s: the pod's node does not answer", v.name)
	} else if err != nil {
		return nil, v.failed(err)
	}
	// A log is asked for by name alone, and another pod may have taken that meanwhile.
	if again, err := handle.Get(ctx); err != nil {
		return nil, v.failed(err)
	} else if again == nil || again.UID != pod.UID {
		return nil, stranger
	}
	return body, nil
}

// descends reports whether an object is the Bundle's own, or is owned by such a one.
// Owners go by UID, and not by labels or names.
func (v *visit) descends(ctx context.Context, object *member.Object, depth int, reads *int) (_ bool, failure error) {
	if v.delivered(object) {
		return true, nil
	}
	for _, reference := range ownersOf(object) {
		if *reads--; depth == 0 || *reads < 0 {
			break
		}
		owner, err := v.read(ctx, reference, object.ID.Namespace)
		ours := false
		if owner != nil && owner.UID == reference.uid {
			ours, err = v.descends(ctx, owner, depth-1, reads)
		}
		if ours {
			return true, nil
		}
		failure = cmp.Or(failure, err)
	}
	return false, failure
}

// read returns nil for an owner that is gone, or cannot lead to the Bundle.
func (v *visit) read(ctx context.Context, owner ownerReference, namespace string) (*member.Object, error) {
	resource, err := v.Resolve(ctx, owner.kind, "")
	if errors.Is(err, member.ErrNotServed) || err == nil && !resource.Namespaced && v.owner.Namespaced() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return member.Handle{
		Client: v.Client, Resource: resource, User: v.user, ID: manifest.ID{Namespace: namespace, Name: owner.name},
	}.Get(ctx)
}
