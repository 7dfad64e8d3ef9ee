package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleSource is a Git repository or an OCI artifact that a Bundle follows. A commit
// that changes what the Bundle reads from it makes a revision, with no edit of the spec.
type BundleSource struct {
	// name identifies the source within the Bundle.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// url begins with https:// or ssh:// for Git, and with oci:// for an artifact as Flux pushes it.
	// It may begin with http:// if an Integration's does.
	// A Bundle may name only one that an Integration offers to its namespace.
	URL string `json:"url" protobuf:"bytes,2,opt,name=url"`
	// ref chooses the commit. If unset, it is the default branch, or the tag latest of a registry.
	// +optional
	Ref *SourceRef `json:"ref,omitempty" protobuf:"bytes,3,opt,name=ref"`
	// interval is how often the ref is looked up. At least 10s. Defaults to 1m.
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty" protobuf:"bytes,4,opt,name=interval"`
	// folders hold objects, which are delivered as if resources listed them. A member gets
	// those of all folders that choose it. It may be empty if a chart uses the source.
	// At most 64 in all sources together.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Folders []SourceFolder `json:"folders,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,5,rep,name=folders"`
}

// SourceRef chooses a commit of a Git repository, or an artifact of a registry.
// At most one field may be set.
// +structType=atomic
type SourceRef struct {
	// branch is followed as it moves. It is for Git only.
	// +optional
	Branch string `json:"branch,omitempty" protobuf:"bytes,1,opt,name=branch"`
	// tag is followed if it is moved, even by a Bundle that has promoteFrom.
	// +optional
	Tag string `json:"tag,omitempty" protobuf:"bytes,2,opt,name=tag"`
	// commit has all 40 digits. It is for Git only.
	// +optional
	Commit string `json:"commit,omitempty" protobuf:"bytes,3,opt,name=commit"`
	// digest, as in sha256:<hex>, is that of an artifact's manifest. It is for registries only.
	// +optional
	Digest string `json:"digest,omitempty" protobuf:"bytes,4,opt,name=digest"`
	// version is a range, such as ^1.2. It chooses the tag with the highest version in it.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,5,opt,name=version"`
	// name is a branch, a tag, a commit, a digest, or a full name such as refs/pull/7/head.
	// It is an error if the repository has both a branch and a tag of that name.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,6,opt,name=name"`
}

// SourceFolder is a folder of manifests, which is read with its subfolders.
// If it has a kustomization, it is built with kustomize instead.
type SourceFolder struct {
	// name identifies the folder within the source.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// path is that of the folder, or of one file, within the repository. The top folder is ".".
	Path string `json:"path" protobuf:"bytes,2,opt,name=path"`
	// exclude has patterns, as in .gitignore but without "!", for what is left out.
	// +optional
	// +listType=atomic
	Exclude []string `json:"exclude,omitempty" protobuf:"bytes,3,rep,name=exclude"`

	// MemberSelector chooses among the Bundle's members those that get the objects. With neither
	// of its fields, all do. Two folders may have the same object if no member gets both.
	MemberSelector `json:",inline" protobuf:"bytes,4,opt,name=memberSelector"`
}

// ValuesFile is a file of values for a chart, in one of the Bundle's sources.
type ValuesFile struct {
	// source is the name of an entry of sources.
	Source string `json:"source" protobuf:"bytes,1,opt,name=source"`
	// path is that of the file within the repository.
	Path string `json:"path" protobuf:"bytes,2,opt,name=path"`
}

// SourceStatus says how far a Bundle has followed one of its sources.
type SourceStatus struct {
	// name is that of the entry in spec.sources.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// commit is the newest commit, or digest of an artifact, that is known to yield what the
	// latest revision has. It is later than the commit that made the revision if those between
	// changed nothing that the Bundle reads. It is unset until the source has been read.
	// +optional
	Commit string `json:"commit,omitempty" protobuf:"bytes,2,opt,name=commit"`
	// changedAt is when the source last gave the Bundle something new.
	// +optional
	ChangedAt *metav1.Time `json:"changedAt,omitempty" protobuf:"bytes,3,opt,name=changedAt"`
	// failure is set while the source cannot be read, or what it has now cannot be used.
	// +optional
	Failure *SourceFailure `json:"failure,omitempty" protobuf:"bytes,4,opt,name=failure"`
	// held is set after a rollback, until the source yields something newer or a refresh retries.
	// +optional
	Held *SourceHold `json:"held,omitempty" protobuf:"bytes,5,opt,name=held"`
	// waiting is a newer commit that follow.paused keeps out.
	// +optional
	Waiting string `json:"waiting,omitempty" protobuf:"bytes,6,opt,name=waiting"`
}

// SourceFailure says why a Bundle cannot follow a source, an image or a chart.
type SourceFailure struct {
	// reason is SourceUnavailable if the repository cannot be read, which leaves the Bundle on
	// what it has. It is SourceInvalid or LimitExceeded if what the repository has cannot be
	// used. For a source, those two stall the Bundle.
	Reason string `json:"reason" protobuf:"bytes,1,opt,name=reason"`
	// message explains the reason, with the file and line if there are any.
	Message string `json:"message" protobuf:"bytes,2,opt,name=message"`
	// commit is the one that cannot be used, if the ref has led to one.
	// +optional
	Commit string `json:"commit,omitempty" protobuf:"bytes,3,opt,name=commit"`
	// since is when the source began to fail for this reason.
	Since metav1.Time `json:"since" protobuf:"bytes,4,opt,name=since"`
}

// SourceHold is what a rollback has left, and is not to be taken again.
type SourceHold struct {
	// commit is the newest that is known to yield it.
	// +optional
	Commit string `json:"commit,omitempty" protobuf:"bytes,1,opt,name=commit"`
	// digest stands for all that the Bundle reads from that commit. If it is unset, the
	// hold is for whatever the source is next found to yield.
	// +optional
	Digest string `json:"digest,omitempty" protobuf:"bytes,2,opt,name=digest"`
}

// SourceCommit is the commit, or the artifact of a registry, that a revision has of one source.
type SourceCommit struct {
	// source is the name of the entry in sources.
	Source string `json:"source" protobuf:"bytes,1,opt,name=source"`
	// commit is the ID of the commit, or the digest of the artifact.
	Commit string `json:"commit" protobuf:"bytes,2,opt,name=commit"`
	// author is who the commit says wrote it. Nothing verifies that. Show it as plain text.
	// +optional
	Author string `json:"author,omitempty" protobuf:"bytes,3,opt,name=author"`
	// subject is the start of the commit's message. Show it as plain text.
	// +optional
	Subject string `json:"subject,omitempty" protobuf:"bytes,4,opt,name=subject"`
}

// SourcePin gives a range of revisions what was built from one commit of a source.
type SourcePin struct {
	// SourceCommit is the commit that was built.
	SourceCommit `json:",inline" protobuf:"bytes,1,opt,name=sourceCommit"`
	// specDigest stands for the url, the ref and the paths that were read. The pin is
	// only for revisions that have the same.
	SpecDigest string `json:"specDigest" protobuf:"bytes,2,opt,name=specDigest"`
	// artifacts are the folders, charts and files of values that were built.
	// +listType=atomic
	Artifacts []Artifact `json:"artifacts" protobuf:"bytes,3,rep,name=artifacts"`
	// firstRevision is the first revision that has them.
	FirstRevision int64 `json:"firstRevision" protobuf:"varint,4,opt,name=firstRevision"`
	// lastRevision is the latest. The pin stays while any revision from the first to that one is kept.
	LastRevision int64 `json:"lastRevision" protobuf:"varint,5,opt,name=lastRevision"`
}

// RefreshStatus counts the requests to the refresh subresource.
type RefreshStatus struct {
	// requested is the number of the latest request.
	Requested int64 `json:"requested" protobuf:"varint,1,opt,name=requested"`
	// observed is the number of the latest request after which every source has been looked up.
	// The revision, the sources and the conditions in the same status show what came of that.
	// +optional
	Observed int64 `json:"observed,omitempty" protobuf:"varint,2,opt,name=observed"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Refresh is posted to the refresh subresource of a Bundle or ClusterBundle. It has the
// Bundle's sources and versions looked up now, for all Bundles that share them, and does not wait for that.
// As a dry run it asks for nothing, and only answers the question in commit.
type Refresh struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// retry ends the holds of a rollback and of a failed version, so that what they left is taken again.
	// That takes the right to create the rollback subresource too.
	// +optional
	Retry bool `json:"retry,omitempty" protobuf:"varint,2,opt,name=retry"`
	// commit asks whether the Bundle has come to a commit, given by 7 to 40 digits, or to the
	// digest of an artifact.
	// +optional
	Commit string `json:"commit,omitempty" protobuf:"bytes,3,opt,name=commit"`

	// request is set in the response, unless it is a dry run. The refresh is done once
	// status.refresh.observed of the Bundle is at least this number.
	// +optional
	Request int64 `json:"request,omitempty" protobuf:"varint,4,opt,name=request"`
	// revision is set in the response if the Bundle had come to commit, or to one that descends
	// from it, when the request arrived. It is the Bundle's latest revision at that time.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,5,opt,name=revision"`
}
