package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PromoteFrom has a Bundle take its commits, chart versions and image digests from a good revision of
// another. An exact version, tag or commit in the Bundle's own spec wins.
type PromoteFrom struct {
	// name is that of the other Bundle. Whoever writes this spec must be allowed to read it.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// namespace is that of the other Bundle. If unset, it is this one's.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,2,opt,name=namespace"`
	// kind is Bundle or ClusterBundle. It defaults to this one's kind.
	// A ClusterBundle promotes only from a ClusterBundle.
	// +optional
	Kind string `json:"kind,omitempty" protobuf:"bytes,3,opt,name=kind"`
	// automatic takes the latest revision that has soaked. Otherwise the promote subresource chooses.
	// +optional
	Automatic bool `json:"automatic,omitempty" protobuf:"varint,4,opt,name=automatic"`
	// soak is how long a revision must have been good in the other Bundle, without a break.
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty" protobuf:"bytes,5,opt,name=soak"`
}

// GoodRevision is a revision that has been Ready in all members, and so can be promoted.
type GoodRevision struct {
	// revision is its number.
	Revision int64 `json:"revision" protobuf:"varint,1,opt,name=revision"`
	// since is when it last began to run well. It is unset while it does not.
	// +optional
	Since *metav1.Time `json:"since,omitempty" protobuf:"bytes,2,opt,name=since"`
	// lasted is the longest that it has run well before.
	// +optional
	Lasted *metav1.Duration `json:"lasted,omitempty" protobuf:"bytes,3,opt,name=lasted"`
	// commits has, for each source, the newest commit that is known to yield what the revision has.
	// +optional
	// +listType=atomic
	Commits []SourceCommit `json:"commits,omitempty" protobuf:"bytes,4,rep,name=commits"`
	// rolledBack is true if a rollback has left it. It can then no longer be promoted.
	// +optional
	RolledBack bool `json:"rolledBack,omitempty" protobuf:"varint,5,opt,name=rolledBack"`
}

// Offer is what a Bundle would take from one revision of the Bundle that it promotes from.
type Offer struct {
	// from names that Bundle, as in Bundle/staging/web.
	From string `json:"from" protobuf:"bytes,1,opt,name=from"`
	// revision is the number of its revision.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// id is a digest of the commits and versions. In status.promotion.last, a refresh that retries clears it.
	ID string `json:"id" protobuf:"bytes,3,opt,name=id"`
	// commits has one for each source that is promoted.
	// +optional
	// +listType=atomic
	Commits []SourceCommit `json:"commits,omitempty" protobuf:"bytes,4,rep,name=commits"`
	// versions has one for each image and chart that is promoted.
	// +optional
	// +listType=atomic
	Versions []ResolvedVersion `json:"versions,omitempty" protobuf:"bytes,5,rep,name=versions"`
}

// PromotionStatus says what a Bundle has taken from another, and what it could take next.
type PromotionStatus struct {
	// last is the latest promotion that was carried out.
	// +optional
	Last *PromotionRecord `json:"last,omitempty" protobuf:"bytes,1,opt,name=last"`
	// requested is what the promote subresource has asked for, until that is carried out or refused.
	// +optional
	Requested *PromotionRecord `json:"requested,omitempty" protobuf:"bytes,2,opt,name=requested"`
	// refusal says why the latest request was not carried out, if it was not.
	// +optional
	Refusal string `json:"refusal,omitempty" protobuf:"bytes,3,opt,name=refusal"`
	// next is what the other Bundle has that this one has not taken.
	// +optional
	Next *Offer `json:"next,omitempty" protobuf:"bytes,4,opt,name=next"`
	// reason says why that waits, or why there is nothing to take: Soaking, AwaitingPromotion,
	// RolloutRunning, FollowPaused, PromotionRefused or PromotionCycle.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,5,opt,name=reason"`
	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
}

// PromotionRecord says who promoted what.
type PromotionRecord struct {
	// offer is what was promoted.
	Offer Offer `json:"offer" protobuf:"bytes,1,opt,name=offer"`
	// user is who promoted it. It is unset if that was automatic.
	// +optional
	User string `json:"user,omitempty" protobuf:"bytes,2,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,3,opt,name=time"`
	// passedOver is the latest revision that had soaked then, if the user chose an earlier one.
	// An automatic promotion does not take it.
	// +optional
	PassedOver int64 `json:"passedOver,omitempty" protobuf:"varint,4,opt,name=passedOver"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Promotion is posted to the promote subresource of a Bundle or ClusterBundle that has promoteFrom.
// It does not wait: status.promotion.requested is set until the promotion is carried out or refused.
// As a dry run it only says what would be taken.
type Promotion struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// revision is a revision of the other Bundle. If unset, it is the latest that has soaked.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,2,opt,name=revision"`
	// id is that of the offer that was reviewed. If it is set, any other is refused with a conflict.
	// +optional
	ID string `json:"id,omitempty" protobuf:"bytes,3,opt,name=id"`

	// offer is set in the response.
	// +optional
	Offer *Offer `json:"offer,omitempty" protobuf:"bytes,4,opt,name=offer"`
}
