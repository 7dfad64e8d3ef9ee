// Package metrics declares what the server exports on /metrics. There is
// one series for each Bundle and one for each member, and none for a pair of them.
package metrics

import (
	"slices"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const namespace = "flotilla"

var (
	// DeliveryDuration is the time from a decision until the member has applied it.
	DeliveryDuration = metrics.NewHistogram(&metrics.HistogramOpts{
		Namespace: namespace, Name: "delivery_duration_seconds",
		Help:    "Time from deciding what a member is to have until it is all applied there.",
		Buckets: metrics.ExponentialBuckets(0.005, 2, 16),
	})
	// Deliveries counts pairs of Bundle and member.
	Deliveries = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "deliveries",
		Help: "Pairs of a Bundle and a member, by state.",
	}, []string{"state"})
	// Bundles counts Bundles and ClusterBundles.
	Bundles = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "bundles",
		Help: "Bundles and ClusterBundles that are ready, reconciling, stalled or suspended.",
	}, []string{"condition"})
	// Members counts MemberClusters.
	Members = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "members",
		Help: "MemberClusters, by whether they are Ready.",
	}, []string{"ready"})
	// BundleState lets an alert name a Bundle.
	BundleState = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "bundle_state",
		Help: "1 for each Bundle and ClusterBundle, with its state: ready, reconciling, waiting, stalled or suspended.",
	}, []string{"bundle_namespace", "bundle", "state"})
	// MemberState lets an alert name a member.
	MemberState = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "member_state",
		Help: "1 for each MemberCluster, with its state: ready, not_ready or maintenance.",
	}, []string{"member", "state"})
	// CheckSamples counts the samples of checks.
	CheckSamples = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "check_samples_total",
		Help: "Samples of the checks of rollouts, by verdict.",
	}, []string{"verdict"})
	// Notifications counts what Integrations were told, or could not be.
	Notifications = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "notifications_total",
		Help: "Notifications to Integrations that were sent or dropped, each of a merged one counted.",
	}, []string{"result"})
	// NotificationsWaiting counts the notifications that have neither arrived nor been dropped.
	NotificationsWaiting = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "notifications_waiting",
		Help: "Notifications that have not arrived yet, summed over all Integrations.",
	})
	// Tunnels counts the tunnels that this replica holds.
	Tunnels = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "tunnels",
		Help: "Tunnels of agents that this replica holds.",
	})
	// TunnelsOpened shows agents that keep reconnecting.
	TunnelsOpened = metrics.NewCounter(&metrics.CounterOpts{
		Namespace: namespace, Name: "tunnels_opened_total",
		Help: "Tunnels that agents have opened to this replica.",
	})
	// ProxyRequests counts what users have asked of members through the hub.
	ProxyRequests = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "proxy_requests_total",
		Help: "Requests through the proxy that a member answered (passed), that the hub refused, or that failed.",
	}, []string{"result"})
	// ProxyStreams counts the long requests that are open.
	ProxyStreams = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "proxy_streams",
		Help: "Watches, logs and sessions that are open through the proxy of this replica.",
	})
	// Drift counts objects that were found changed.
	Drift = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "drift_total",
		Help: "Times that a delivered object was found changed, and corrected or reported.",
	}, []string{"action"})
	// MemberRequests counts requests to members.
	MemberRequests = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "member_requests_total",
		Help: "Requests to members, by verb and status code. The code is 0 if no answer came.",
	}, []string{"verb", "code"})
	// MemberRequestDuration is the time that members take to answer.
	MemberRequestDuration = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Namespace: namespace, Name: "member_request_duration_seconds",
		Help:    "Time until a member begins to answer a request, by verb.",
		Buckets: metrics.ExponentialBuckets(0.002, 2, 15),
	}, []string{"verb"})
	// MemberQueueDepth is the work that waits in all members' queues.
	MemberQueueDepth = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "member_queue_depth",
		Help: "Bundles that wait for their turn, summed over the queues of all members.",
	})
	// CertificatesRenewed counts the renewals that have reached a member's record.
	CertificatesRenewed = metrics.NewCounter(&metrics.CounterOpts{
		Namespace: namespace, Name: "certificates_renewed_total",
		Help: "Certificates that a chart drew, and that were renewed.",
	})
	// ChartRenders counts renders. One that starts again in a larger process counts once.
	ChartRenders = metrics.NewCounter(&metrics.CounterOpts{
		Namespace: namespace, Name: "chart_renders_total",
		Help: "Times that a chart was rendered. Members with equal inputs share one render.",
	})
	// SourcePolls counts the times that a ref was looked up.
	SourcePolls = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "source_polls_total",
		Help: "Polls of sources, by whether they succeeded or failed. Bundles with the same source share one.",
	}, []string{"result"})
	// SourceFetches counts the times that the files of a commit were asked for.
	SourceFetches = metrics.NewCounter(&metrics.CounterOpts{
		Namespace: namespace, Name: "source_fetches_total",
		Help: "Times that a commit or an OCI artifact was fetched.",
	})
	// SourceBuilds counts builds. One that takes several runs counts once.
	SourceBuilds = metrics.NewCounter(&metrics.CounterOpts{
		Namespace: namespace, Name: "source_builds_total",
		Help: "Times that a folder, a chart or a file of values was built from a source.",
	})
	// SourcesFailing tells of Bundles that may be Ready, and no longer follow their repositories.
	SourcesFailing = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace: namespace, Name: "sources_failing",
		Help: "Sources of Bundles and ClusterBundles that cannot be read or used, by reason.",
	}, []string{"reason"})
	// CommitStatuses counts what forges were told.
	CommitStatuses = metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace: namespace, Name: "commit_statuses_total",
		Help: "Statuses on commits that were sent, or dropped because the forge did not take them.",
	}, []string{"result"})
	// StoreUsed is how much of the embedded etcd is in use.
	StoreUsed = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "store_used_bytes",
		Help: "Bytes in use in the embedded etcd, its recent history included.",
	})
	// StoreSize is the size of the embedded etcd.
	StoreSize = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "store_size_bytes",
		Help: "The size of the embedded etcd: --etcd-size, or less if its disk has less. " +
			"It is 0 with an external etcd.",
	})
	// DamagedObjects counts the stored objects that cannot be read.
	DamagedObjects = metrics.NewGauge(&metrics.GaugeOpts{
		Namespace: namespace, Name: "damaged_objects",
		Help: "Stored objects that cannot be read.",
	})
)

// Move deletes a gauge's series with the labels from, and sets the one with the labels to. Either may be nil.
func Move(gauge *metrics.GaugeVec, from, to []string) {
	if slices.Equal(from, to) {
		return
	}
	if from != nil {
		gauge.DeleteLabelValues(from...)
	}
	if to != nil {
		gauge.WithLabelValues(to...).Set(1)
	}
}

// ResetGauges empties the gauges that describe the fleet.
func ResetGauges() {
	Deliveries.Reset()
	Bundles.Reset()
	Members.Reset()
	BundleState.Reset()
	SourcesFailing.Reset()
	SourcesFailing.WithLabelValues(v1alpha1.ReasonSourceUnavailable)
	MemberState.Reset()
	MemberQueueDepth.Set(0)
	NotificationsWaiting.Set(0)
}

func init() {
	legacyregistry.MustRegister(
		DeliveryDuration, Deliveries, Drift, ChartRenders, CertificatesRenewed,
		Bundles, BundleState, Members, MemberState,
		CheckSamples, Notifications, NotificationsWaiting,
		SourcePolls, SourceFetches, SourceBuilds, SourcesFailing, CommitStatuses,
		Tunnels, TunnelsOpened, ProxyRequests, ProxyStreams,
		MemberRequests, MemberRequestDuration, MemberQueueDepth,
		StoreUsed, StoreSize, DamagedObjects,
	)
	// An alert on an increase misses the first of a series that did not exist before.
	Notifications.WithLabelValues("dropped")
	CommitStatuses.WithLabelValues("dropped")
	SourcePolls.WithLabelValues("failed")
	ProxyRequests.WithLabelValues("failed")
	SourcesFailing.WithLabelValues(v1alpha1.ReasonSourceUnavailable)
	for _, verdict := range []v1alpha1.CheckVerdict{v1alpha1.CheckPassed, v1alpha1.CheckFailed, v1alpha1.CheckUnknown} {
		CheckSamples.WithLabelValues(string(verdict))
	}
}
