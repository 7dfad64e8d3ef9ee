package proxy

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/watches"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

// These bound what is open on one replica. Requests include streams, and streams include sessions.
const (
	maxRequests          = 2000
	maxRequestsPerUser   = 400
	maxRequestsPerMember = 500
	maxStreams           = 1000
	maxStreamsPerUser    = 100
	maxStreamsPerMember  = 300
	// maxSessions bounds one user's calls that connect to something in one member. A tunnel has room for only a few.
	maxSessions = 16
)

// limits count the calls that are open.
type limits struct {
	requestsByUser, requestsByMember, streamsByUser, streamsByMember, sessions *budget.Gate
}

func newLimits() limits {
	return limits{
		requestsByUser:   budget.NewGate(maxRequestsPerUser, maxRequests),
		requestsByMember: budget.NewGate(maxRequestsPerMember, maxRequests),
		streamsByUser:    budget.NewGate(maxStreamsPerUser, maxStreams),
		streamsByMember:  budget.NewGate(maxStreamsPerMember, maxStreams),
		sessions:         budget.NewGate(maxSessions, maxStreams),
	}
}

// enter counts a call until leave is called, or refuses it.
func (l limits) enter(c *call) (leave func(), _ error) {
	account := watches.AccountOf(c.user.GetName())
	accountInMember := c.member + "/" + account
	bounds := []struct {
		applies bool
		gate    *budget.Gate
		key     string
		// what, share and total are for the message.
		what         string
		share, total int
	}{
		{true, l.requestsByUser, account, "requests of one user", maxRequestsPerUser, maxRequests},
		{c.isStream(), l.streamsByUser, account, "streams of one user", maxStreamsPerUser, maxStreams},
		{c.connects(), l.sessions, accountInMember, "sessions of one user in one member", maxSessions, maxStreams},
		{true, l.requestsByMember, c.member, "requests to one member", maxRequestsPerMember, maxRequests},
		{c.isStream(), l.streamsByMember, c.member, "streams to one member", maxStreamsPerMember, maxStreams},
	}
	var entered []func()
	leave = func() {
		for _, leave := range entered {
			leave()
		}
	}
	for _, bound := range bounds {
		if !bound.applies {
			continue
		}
		place := bound.gate.TryEnter(bound.key, 1)
		if place == nil {
			leave()
			text := fmt.Sprintf("the proxy keeps at most %d %s open, and %d in all",
				bound.share, bound.what, bound.total)
			return nil, apierrors.NewTooManyRequests(text, 1)
		}
		entered = append(entered, place)
	}
	return leave, nil
}
