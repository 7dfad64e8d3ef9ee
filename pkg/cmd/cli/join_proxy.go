package cli

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// tryProxy asks a member through its proxy who the caller is there, and says what is left to do. It gives nobody
// any right: the hub has what it needs as cluster-admin, and a role that was narrowed is its owner's to widen.
func (j *joinVerb) tryProxy(ctx context.Context, name string) {
	const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	result := j.hub.Core.RESTClient().Post().
		AbsPath(v1alpha1.ProxyPath(name), "apis/authentication.k8s.io/v1/selfsubjectreviews").
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).
		Body([]byte(review)).Do(ctx)
	err := result.Error()
	if apierrors.IsForbidden(err) {
		j.warn("the proxy of %s is on, but refuses you: %v\n"+
			"You need the role flotilla:proxy in the host. If you have narrowed the hub's role in %[1]s, "+
			"it needs the verb impersonate on users and groups.", name, err)
		return
	}
	if err != nil {
		j.warn("the proxy of %s is on, but does not work: %v", name, err)
		return
	}
	answer, _ := result.Raw() // The error is the one above.
	user := message.Clean(gjson.GetBytes(answer, "status.userInfo.username").Str)
	j.say("Its proxy is on. It knows you as %s, and its own RBAC says what you may do. To let you read, run there:\n"+
		"  kubectl create clusterrolebinding proxy-view --clusterrole view --user %s\n"+
		"Then try: %s get pods -A --member %s", user, quoteForShell(user), j.program, name)
}

// quoteForShell returns a text as one word of a command line.
func quoteForShell(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
