package proxy

import (
	"net/http"
	"strings"
)

var (
	// requestHeaders are all that a member gets of a caller's headers. Any other could name a user, carry the
	// caller's credential for the host, or have a proxy on the way remove the headers of impersonation.
	requestHeaders = []string{
		"Accept", "Accept-Encoding", "Audit-Id", "Content-Type", "If-None-Match", "Kubectl-Command", "Kubectl-Session",
		"Sec-Websocket-Extensions", "Sec-Websocket-Key", "Sec-Websocket-Version", "User-Agent",
		"X-Stream-Protocol-Version",
	}
	// answerHeaders are all that a caller gets of a member's. With Location, a member could have kubectl send the
	// caller's credential for the host anywhere.
	answerHeaders = []string{
		"Content-Encoding", "Content-Length", "Content-Type", "Etag", "Retry-After", "Sec-Websocket-Accept",
		"Sec-Websocket-Extensions", headerProtocols, "Vary", "Warning", "X-Accepted-Stream-Protocol-Versions",
		"X-Stream-Protocol-Version",
	}
)

const (
	headerProtocols = "Sec-Websocket-Protocol"
	// tokenProtocol begins the made-up protocol in which a WebSocket client can send its token.
	tokenProtocol = "base64url.bearer.authorization.k8s.io."
)

func only(names []string, header http.Header) http.Header {
	kept := make(http.Header, len(names)/2)
	for _, name := range names {
		if values := header[name]; values != nil {
			kept[name] = values
		}
	}
	return kept
}

// headersForMember returns the headers with which a caller's request goes on. upgrade is a protocol, or "".
func headersForMember(caller http.Header, upgrade string) http.Header {
	header := only(requestHeaders, caller)
	if upgrade == "" {
		return header
	}
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", upgrade)
	var protocols []string
	for protocol := range strings.SplitSeq(strings.Join(caller[headerProtocols], ","), ",") {
		protocol = strings.TrimSpace(protocol)
		if protocol != "" && !strings.HasPrefix(protocol, tokenProtocol) {
			protocols = append(protocols, protocol)
		}
	}
	if len(protocols) > 0 {
		header.Set(headerProtocols, strings.Join(protocols, ", "))
	}
	return header
}

// headersForCaller returns the headers with which a member's answer goes on.
func headersForCaller(answer *http.Response) http.Header {
	header := only(answerHeaders, answer.Header)
	if answer.StatusCode == http.StatusSwitchingProtocols {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", answer.Header.Get("Upgrade"))
		return header
	}
	// A page from a member has the address of the host, so a browser must not run it with the caller's rights there.
	header.Set("Content-Security-Policy", "sandbox")
	return header
}
