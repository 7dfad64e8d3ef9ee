package member

import (
	"context"

	"k8s.io/client-go/rest"
)

// agent is the Route through the tunnels that a member's agents open.
type agent struct {
	member string
	// joinedID is the cluster whose agent is wanted. Until a cluster has joined, those of several can claim the name.
	joinedID string
}

func (a agent) Config(options Options) (*rest.Config, error) {
	return &rest.Config{Host: "http://" + a.member, Transport: options.Tunnels.Transport(a.member, a.joinedID)}, nil
}

func (agent) SameConnection(other Route) bool {
	_, same := other.(agent)
	return same
}

func (agent) Renew(context.Context, *Client) ([]byte, error) { return nil, nil }

func (agent) String() string { return "its agent's ServiceAccount" }
