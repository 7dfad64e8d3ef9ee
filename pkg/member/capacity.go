package member

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

const (
	// answerTimeout is how long a member may take for one request of an answer, and countTimeout for a whole count.
	answerTimeout = 8 * time.Second
	countTimeout  = 3 * time.Minute

	unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"
)

// Nodes returns the number of nodes, and what the ready, schedulable ones offer to pods.
func (c *Client) Nodes(ctx context.Context) (int32, corev1.ResourceList, error) {
	nodes, err := c.core.Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return 0, nil, fmt.Errorf("listing nodes: %w", withoutAddress(err))
	}
	count := int32(0)
	allocatable := corev1.ResourceList{}
	for i := range nodes.Items {
		count++
		if node := &nodes.Items[i]; !node.Spec.Unschedulable && room.IsReady(node) {
			add(allocatable, node.Status.Allocatable)
		}
	}
	return count, allocatable, nil
}

func add(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
}

// Answer finds out what decisions need to know of the member. The answers are in the order of the questions.
// All questions about room share one pass over the member's nodes and pods.
func (c *Client) Answer(ctx context.Context, questions ...assignment.Question) []assignment.Answer {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	answers := make([]assignment.Answer, len(questions))
	var aboutRoom []*assignment.Answer
	for i, question := range questions {
		answers[i].Question = question
		if question.Room {
			aboutRoom = append(aboutRoom, &answers[i])
		} else if err := c.answerOne(ctx, &answers[i]); err != nil {
			answers[i].Failure = err.Error()
		}
	}
	if len(aboutRoom) == 0 {
		return answers
	}
	if err := c.countRoom(ctx, aboutRoom); err != nil {
		for _, answer := range aboutRoom {
			answer.Failure = err.Error()
		}
	}
	return answers
}

// answerOne fills in the answer to a question that is not about room.
func (c *Client) answerOne(ctx context.Context, answer *assignment.Answer) (err error) {
	if answer.Question.ScaleOf.Empty() {
		answer.Count, err = c.countOwn(ctx, answer.Question.Pods)
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer.ScalePath, err = c.scalePath(ctx, answer.Question.ScaleOf)
	return err
}

// countOwn lists only the pods of one workload.
func (c *Client) countOwn(ctx context.Context, pods room.Pods) (room.Count, error) {
	own, err := room.NewOwn(pods)
	if err != nil || own.Selector() == "" {
		return room.Count{}, err
	}
	err = c.eachPod(ctx, own.Namespace(), own.Selector(), func(pod *corev1.Pod) { own.AddPod(pod) })
	return own.Count(), err
}

// countRoom fills in some answers. It holds one page of nodes or pods at a time.
func (c *Client) countRoom(ctx context.Context, answers []*assignment.Answer) error {
	var counter room.Counter
	workloads := map[*assignment.Answer]*room.Workload{}
	for _, answer := range answers {
		workload, err := c.addWorkload(ctx, &counter, answer.Question.Pods)
		if err != nil {
			// The fault may lie in one namespace, and must not cost the others their answers.
			answer.Failure = err.Error()
			continue
		}
		workloads[answer] = workload
	}
	if len(workloads) == 0 {
		return nil
	}
	err := eachPage(ctx, c.core.Nodes().List, metav1.ListOptions{}, func(page *corev1.NodeList) {
		for i := range page.Items {
			counter.AddNode(&page.Items[i])
		}
	})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	if err := c.eachPod(ctx, metav1.NamespaceAll, "", counter.AddPod); err != nil {
		return err
	}
	for answer, workload := range workloads {
		answer.Count = workload.Count()
	}
	return nil
}

// addWorkload gives a counter a workload, with the quotas and limit ranges of its namespace.
func (c *Client) addWorkload(ctx context.Context, counter *room.Counter, pods room.Pods) (*room.Workload, error) {
	own, err := room.NewOwn(pods)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	quotas, err := c.core.ResourceQuotas(own.Namespace()).List(ctx, metav1.ListOptions{Limit: pageSize})
	if err != nil {
		return nil, fmt.Errorf("listing quotas: %w", withoutAddress(err))
	}
	ranges, err := c.core.LimitRanges(own.Namespace()).List(ctx, metav1.ListOptions{Limit: pageSize})
	if err != nil {
		return nil, fmt.Errorf("listing limit ranges: %w", withoutAddress(err))
	}
	return counter.AddWorkload(own, quotas.Items, ranges.Items), nil
}

// eachPod visits the pods that match a selector and have not finished.
func (c *Client) eachPod(ctx context.Context, namespace, selector string, visit func(*corev1.Pod)) error {
	options := metav1.ListOptions{LabelSelector: selector, FieldSelector: unfinishedPods}
	err := eachPage(ctx, c.core.Pods(namespace).List, options, func(page *corev1.PodList) {
		for i := range page.Items {
			visit(&page.Items[i])
		}
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	return nil
}

// eachPage visits a list page by page. client-go's pager would read ten pages ahead, and hold them all.
func eachPage[List metav1.ListInterface](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions,
	visit func(List),
) error {
	options.Limit = pageSize
	for {
		pageCtx, cancel := context.WithTimeout(ctx, answerTimeout)
		page, err := list(pageCtx, options)
		cancel()
		if err != nil {
			return withoutAddress(err)
		}
		visit(page)
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil
		}
	}
}
