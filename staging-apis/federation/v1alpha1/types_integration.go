package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Integration names a server that the hub may call, its credentials, and whose
// Bundles may use it.
type Integration struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// spec says what the server is and how to reach it.
	Spec IntegrationSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// status says how its last use went.
	// +optional
	Status IntegrationStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// IntegrationList is a list of Integrations.
type IntegrationList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the Integrations.
	Items []Integration `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// IntegrationSpec says what a server is and how to reach it.
type IntegrationSpec struct {
	// type is what the server does.
	Type IntegrationType `json:"type" protobuf:"bytes,1,opt,name=type,casttype=IntegrationType"`
	// url is the address of the server. For a ChartRepository, a GitRepository or a Registry
	// it is a prefix of repositories, matched by whole segments of the path; the longest wins.
	// Any other type may have it under the key url of its Secret instead.
	// +optional
	URL string `json:"url,omitempty" protobuf:"bytes,2,opt,name=url"`
	// plainHTTP speaks to an oci:// registry without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty" protobuf:"varint,3,opt,name=plainHTTP"`
	// secretRef names a Secret in the server's own namespace. Its keys may be
	// username and password, token, .dockerconfigjson, ca.crt, tls.crt and tls.key,
	// url, signingKey, and header.NAME for a header to send. For Git they may also be
	// identity and known_hosts; githubAppID, githubAppPrivateKey and githubAppInstallationID; and
	// apiURL. Whoever writes this spec must be allowed to read that Secret.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty" protobuf:"bytes,4,opt,name=secretRef"`
	// namespaceSelector selects the host namespaces whose Bundles may use the
	// Integration. {} selects them all, and if it is unset, none may. ClusterBundles
	// always may.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty" protobuf:"bytes,5,opt,name=namespaceSelector"`
	// notify says what a Webhook or Slack is told. If unset, that is everything.
	// +optional
	Notify *NotifyPolicy `json:"notify,omitempty" protobuf:"bytes,6,opt,name=notify"`
	// commitStatus is the forge that a GitRepository is on. If it is set, each commit is marked there as
	// pending, failed or succeeded, once for each namespace whose Bundles it has changed.
	// +optional
	CommitStatus Forge `json:"commitStatus,omitempty" protobuf:"bytes,7,opt,name=commitStatus,casttype=Forge"`
}

// Forge is a kind of server that hosts Git repositories.
// +enum
type Forge string

const (
	// ForgeGitHub is github.com or GitHub Enterprise.
	ForgeGitHub Forge = "GitHub"
	// ForgeGitLab is GitLab.
	ForgeGitLab Forge = "GitLab"
	// ForgeGitea is Gitea or Forgejo.
	ForgeGitea Forge = "Gitea"
)

// IntegrationType is what the server of an Integration does.
// +enum
type IntegrationType string

const (
	// IntegrationChartRepository serves Helm charts, from an index.yaml or as an OCI registry.
	IntegrationChartRepository IntegrationType = "ChartRepository"
	// IntegrationGitRepository serves the Git repositories of sources, over HTTPS or SSH.
	IntegrationGitRepository IntegrationType = "GitRepository"
	// IntegrationRegistry serves images, and the OCI artifacts of sources. A ChartRepository does that too.
	IntegrationRegistry IntegrationType = "Registry"
	// IntegrationPrometheus answers the queries of checks.
	IntegrationPrometheus IntegrationType = "Prometheus"
	// IntegrationWebhook is sent notifications as CloudEvents.
	IntegrationWebhook IntegrationType = "Webhook"
	// IntegrationSlack is an incoming webhook of Slack, which is sent them as text.
	IntegrationSlack IntegrationType = "Slack"
)

// NotifyPolicy chooses notifications, among those about members and about the
// Bundles that may use the Integration.
type NotifyPolicy struct {
	// bundleSelector selects Bundles by label. If unset, it selects them all.
	// +optional
	BundleSelector *metav1.LabelSelector `json:"bundleSelector,omitempty" protobuf:"bytes,1,opt,name=bundleSelector"`
	// events are what to tell of. If there are none, that is all of them.
	// +optional
	// +listType=atomic
	Events []NotificationEvent `json:"events,omitempty" protobuf:"bytes,2,rep,name=events,casttype=NotificationEvent"`
}

// NotificationEvent is something that happens to a Bundle or a member.
// +enum
type NotificationEvent string

const (
	// NotifyStalled means that a Bundle needs somebody to act.
	NotifyStalled NotificationEvent = "Stalled"
	// NotifyRecovered means that it is Ready again after that.
	NotifyRecovered NotificationEvent = "Recovered"
	// NotifyAwaitingApproval means that a stage or a member waits for approval.
	NotifyAwaitingApproval NotificationEvent = "AwaitingApproval"
	// NotifyRolledBack means that a rollout has failed and was taken back.
	NotifyRolledBack NotificationEvent = "RolledBack"
	// NotifyComplete means that a revision has become the last good one.
	NotifyComplete NotificationEvent = "Complete"
	// NotifyEmergency means that somebody has declared an emergency.
	NotifyEmergency NotificationEvent = "Emergency"
	// NotifyMemberDown means that a member has ceased to be Ready.
	NotifyMemberDown NotificationEvent = "MemberDown"
	// NotifyMemberUp means that it is Ready again.
	NotifyMemberUp NotificationEvent = "MemberUp"
	// NotifySourceDown means that a source, an image or a followed chart has been unavailable for five minutes.
	NotifySourceDown NotificationEvent = "SourceDown"
	// NotifySourceUp means that it can be read again.
	NotifySourceUp NotificationEvent = "SourceUp"
)

// SecretReference names a Secret.
type SecretReference struct {
	// name is the name of the Secret.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
}

// IntegrationStatus says how the last use of an Integration went.
type IntegrationStatus struct {
	// conditions holds Ready, once the Integration has been used.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,1,rep,name=conditions"`
}
