package member

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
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
		if node := &nodes.Items[i]; schedulable(node) {
			add(allocatable, node.Status.Allocatable)
		}
	}
	return count, allocatable, nil
}

func schedulable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// usage measures what the member offers and what its pods request. It lists every
// pod, so it is called only when replicas are to be placed by capacity.
func (c *Client) usage(ctx context.Context) (*placement.Usage, error) {
	_, allocatable, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	usage := &placement.Usage{Allocatable: allocatable}
	groups := map[[2]string]int{}
	options := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", Limit: pageSize}
	for {
		pods, err := c.core.Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", withoutAddress(err))
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			key := [2]string{pod.Namespace, labels.Set(pod.Labels).String()}
			if _, ok := groups[key]; !ok {
				groups[key] = len(usage.Pods)
				usage.Pods = append(usage.Pods, placement.PodGroup{
					Namespace: pod.Namespace,
					Labels:    pod.Labels,
					Requests:  corev1.ResourceList{},
				})
			}
			group := &usage.Pods[groups[key]]
			group.Count++
			add(group.Requests, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
		}
		options.Continue = pods.Continue
		if options.Continue == "" {
			return usage, nil
		}
	}
}

// Answer finds out what a decision needs to know of the member.
func (c *Client) Answer(ctx context.Context, question assignment.Question) assignment.Answer {
	answer := assignment.Answer{Question: question}
	var err error
	if question.ScaleOf.Empty() {
		answer.Usage, err = c.usage(ctx)
	} else {
		answer.ScalePath, err = c.scalePath(ctx, question.ScaleOf)
	}
	if err != nil {
		answer.Failure = err.Error()
	}
	return answer
}

func add(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
}
