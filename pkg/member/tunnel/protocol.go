// Package tunnel is what an agent and the hub agree on, and the hub's table of open tunnels.
//
// The agent posts to Path and has the connection upgraded. From then on the roles are reversed: the hub sends
// requests over it as HTTP/2, whose flow control keeps one slow stream from blocking others, and the agent answers.
package tunnel

import (
	"net/http"
	"time"
)

const (
	// Resource is what RBAC calls a tunnel.
	Resource = "tunnels"
	// Subresource is one of the few that the host does not count against priority and fairness for as long as a
	// request lasts.
	Subresource = "proxy"
	// Protocol is the value of the header Upgrade. Every release accepts this one.
	Protocol = "flotilla-tunnel/1"
	// HeaderToken repeats the agent's token, which the host does not pass on. The hub learns from it which
	// account is calling, and not only its name.
	HeaderToken = "Flotilla-Token" //nolint:gosec // A name, not a credential.
	// HeaderFailure marks an answer that a relay made up because the member gave none. Its value says why.
	HeaderFailure = "Flotilla-Failure"
	// OwnPaths begins the paths that are for the agent itself, and not for its API server.
	OwnPaths = "/flotilla-tunnel/"
	// VerdictPath is where the hub tells the agent whether the tunnel has passed the identity check. The agent
	// answers that request itself.
	VerdictPath = OwnPaths + "verdict"
	// HeaderRefusal says why the tunnel has failed that check. The hub then closes the tunnel.
	HeaderRefusal = "Flotilla-Refusal"
)

// Path returns where the agent of a member asks for a tunnel.
func Path(member string) string {
	return "/apis/federation.flotilla.dev/v1alpha1/" + Resource + "/" + member + "/" + Subresource
}

// AccountName returns the name of the one ServiceAccount, in the server's namespace, that may open a member's tunnel.
func AccountName(member string) string { return "agent-" + member }

// Settings returns the HTTP/2 settings for either end. Pings also keep a load balancer from taking a tunnel for idle.
func Settings(streamBuffer int) *http.HTTP2Config {
	return &http.HTTP2Config{
		SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second,
		MaxConcurrentStreams: 1000, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: streamBuffer,
	}
}

// protocols returns HTTP/2 alone. The connection that is upgraded has TLS already.
func protocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}
