package member

import (
	"context"
	"errors"
	"fmt"
	"unique"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

var errNotItsNamespace = errors.New("only a ClusterBundle can deliver to the workload's namespace")

// Answer is Client.Answer for the questions that their Bundles may ask. The others fail, and their answers come first.
// A count is made with the hub's rights, so a tenant gets one only for a workload that it could deliver.
func (c *Cluster) Answer(ctx context.Context, questions ...assignment.Question) (answers []assignment.Answer) {
	var allowed []assignment.Question
	for _, question := range questions {
		if err := c.checkAsker(ctx, question); err != nil {
			answers = append(answers, assignment.Answer{Question: question, Failure: err.Error()})
			continue
		}
		allowed = append(allowed, question)
	}
	return append(answers, c.Client.Answer(ctx, allowed...)...)
}

func (c *Cluster) checkAsker(ctx context.Context, question assignment.Question) error {
	if !question.Owner.Namespaced() {
		return nil
	}
	own, err := room.NewOwn(question.Pods)
	if err != nil {
		return err
	}
	if own.Namespace() != question.Owner.Namespace || c.Reserved(own.Namespace()) {
		return errNotItsNamespace
	}
	if question.Account == (unique.Handle[assignment.Account]{}) {
		return nil
	}
	return c.checkMayCreate(ctx, question.Account.Value(), own.Namespace())
}

func (c *Cluster) checkMayCreate(ctx context.Context, account assignment.Account, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	resource, err := c.Resolve(ctx, account.Kind, "")
	if err != nil {
		return fmt.Errorf("finding %s: %w", account.Kind, err)
	}
	action := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
		Verb: "create", Group: account.Kind.Group, Resource: resource.Plural, Namespace: namespace,
	}}
	may, err := Guest{Cluster: c, User: account.User}.May(ctx, action)
	if err != nil {
		return fmt.Errorf("asking for the rights of %s: %w", account.User, err)
	}
	if !may {
		return fmt.Errorf("%s may not create %s", account.User, resource.Plural)
	}
	return nil
}
