package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Image gives a tag and its digest to every container of the Bundle that uses one repository.
// Exactly one of tag, version and tagPattern is required.
type Image struct {
	// name is the repository, with no tag, as in registry.example.com/shop/web.
	// A Bundle may name only one that an Integration offers to its namespace.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// tag is one exact tag. It keeps the digest that it had when it was first looked up.
	// +optional
	Tag string `json:"tag,omitempty" protobuf:"bytes,2,opt,name=tag"`
	// version is a range, such as ^2.1. The tag with the highest version in it is followed.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,3,opt,name=version"`
	// tagPattern is a regular expression with a group that matches a number. The tag with the
	// highest number is followed. Several groups are compared in order.
	// +optional
	TagPattern string `json:"tagPattern,omitempty" protobuf:"bytes,4,opt,name=tagPattern"`
	// paths are JSON pointers to further fields that name the image, such as /spec/image in a custom
	// kind. A segment * stands for every item of a list or key of a map. At most 16.
	// +optional
	// +listType=atomic
	Paths []string `json:"paths,omitempty" protobuf:"bytes,5,rep,name=paths"`
}

// FollowPolicy says how a Bundle takes new versions of its images and charts.
type FollowPolicy struct {
	// interval is how often the versions are listed. At least 10s. Defaults to 5m.
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty" protobuf:"bytes,1,opt,name=interval"`
	// minAge is how long the hub must have known a version before it takes it.
	// It does not apply to the first version of an image or a chart, to a promotion, or to sources.
	// +optional
	MinAge *metav1.Duration `json:"minAge,omitempty" protobuf:"bytes,2,opt,name=minAge"`
	// paused keeps out new commits, versions and promotions. Edits and repairs go on.
	// +optional
	Paused bool `json:"paused,omitempty" protobuf:"varint,3,opt,name=paused"`
}

// ResolvedVersion is one version of an image or a chart, with its digest.
type ResolvedVersion struct {
	// kind is Image or Chart.
	Kind ArtifactKind `json:"kind" protobuf:"bytes,1,opt,name=kind,casttype=ArtifactKind"`
	// name is that of the entry in images or charts.
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// repository is, for a chart, its repository, a slash and its name there.
	// +optional
	Repository string `json:"repository,omitempty" protobuf:"bytes,3,opt,name=repository"`
	// version is the tag of the image, or the version of the chart.
	Version string `json:"version" protobuf:"bytes,4,opt,name=version"`
	// digest is that of the image's manifest, or of the chart's archive.
	Digest string `json:"digest" protobuf:"bytes,5,opt,name=digest"`
	// bytes is the size of the chart's archive.
	// +optional
	Bytes int64 `json:"bytes,omitempty" protobuf:"varint,6,opt,name=bytes"`
}

// VersionPin gives a range of revisions one version of an image, or of a chart that has a range.
type VersionPin struct {
	// ResolvedVersion is the version.
	ResolvedVersion `json:",inline" protobuf:"bytes,1,opt,name=resolvedVersion"`
	// firstRevision is the first revision that has it.
	FirstRevision int64 `json:"firstRevision" protobuf:"varint,2,opt,name=firstRevision"`
	// lastRevision is the latest. The pin stays while any revision from the first to that one is kept.
	LastRevision int64 `json:"lastRevision" protobuf:"varint,3,opt,name=lastRevision"`
}

// VersionStatus says how far a Bundle has followed an image, or a chart that has a range.
type VersionStatus struct {
	// kind is Image or Chart.
	Kind ArtifactKind `json:"kind" protobuf:"bytes,1,opt,name=kind,casttype=ArtifactKind"`
	// name is that of the entry in images or charts.
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// version is the one that the latest revision has. It is unset until there is one.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,3,opt,name=version"`
	// newer are the versions that wait, the highest last. At most 16.
	// +optional
	// +listType=atomic
	Newer []SeenVersion `json:"newer,omitempty" protobuf:"bytes,4,rep,name=newer"`
	// reason says why they wait: MinAge, RolloutRunning, FollowPaused or SourceInvalid. If none
	// waits, it is that of held.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,5,opt,name=reason"`
	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
	// held is set after a rollout has failed, or after a rollback, until there is a higher version
	// or a refresh retries.
	// +optional
	Held *VersionHold `json:"held,omitempty" protobuf:"bytes,7,opt,name=held"`
	// failure is set while the versions cannot be listed, or one cannot be fetched.
	// +optional
	Failure *SourceFailure `json:"failure,omitempty" protobuf:"bytes,8,opt,name=failure"`
}

// SeenVersion is a version that a Bundle has not taken yet.
type SeenVersion struct {
	// version is the tag of the image, or the version of the chart.
	Version string `json:"version" protobuf:"bytes,1,opt,name=version"`
	// digest is the one that it had when it was seen.
	Digest string `json:"digest" protobuf:"bytes,2,opt,name=digest"`
	// seenAt is when the hub first saw it with that digest. minAge counts from then.
	SeenAt metav1.Time `json:"seenAt" protobuf:"bytes,3,opt,name=seenAt"`
}

// VersionHold is a version that is not taken again. Nor is any that is lower.
type VersionHold struct {
	// version is the tag of the image, or the version of the chart.
	Version string `json:"version" protobuf:"bytes,1,opt,name=version"`
	// digest is the one that it had.
	Digest string `json:"digest" protobuf:"bytes,2,opt,name=digest"`
	// reason is VersionFailed or RolledBack.
	Reason string `json:"reason" protobuf:"bytes,3,opt,name=reason"`
}
