package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:onlyVerbs=create,get,list,watch,delete,deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// BundleRevision is the content that a Bundle had at one time.
// Only Flotilla creates revisions, and nobody changes their content.
type BundleRevision struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the
	// Bundle, a hyphen and the revision number. The labels flotilla.dev/bundle
	// and flotilla.dev/bundle-uid hold its name and UID.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// revision is the number of the revision, counted from 1.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// content is what was to be delivered.
	Content Content `json:"content" protobuf:"bytes,3,opt,name=content"`
	// author is the user who wrote the content, if that is known.
	// +optional
	Author string `json:"author,omitempty" protobuf:"bytes,4,opt,name=author"`
	// changeCause is the annotation kubernetes.io/change-cause that the Bundle had
	// then. If it was left as it was, it is about an earlier change.
	// +optional
	ChangeCause string `json:"changeCause,omitempty" protobuf:"bytes,5,opt,name=changeCause"`
	// artifacts name by digest what the content takes from outside. A revision that was
	// stored without them takes its digests from the chartPins in its Bundle's status.
	// +optional
	// +listType=atomic
	Artifacts []Artifact `json:"artifacts,omitempty" protobuf:"bytes,6,rep,name=artifacts"`
	// commits has, for each source of the content, the commit that its artifacts were built from.
	// +optional
	// +listType=atomic
	Commits []SourceCommit `json:"commits,omitempty" protobuf:"bytes,7,rep,name=commits"`
	// status says what has happened to the revision.
	// +optional
	Status RevisionStatus `json:"status,omitzero" protobuf:"bytes,8,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// BundleRevisionList is a list of BundleRevisions.
type BundleRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the revisions.
	Items []BundleRevision `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=create,get,list,watch,delete,deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ClusterBundleRevision is the content that a ClusterBundle had at one time.
// Only Flotilla creates revisions, and nobody changes their content.
type ClusterBundleRevision struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the
	// ClusterBundle, a hyphen and the revision number. The labels flotilla.dev/bundle
	// and flotilla.dev/bundle-uid hold its name and UID.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// revision is the number of the revision, counted from 1.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// content is what was to be delivered.
	Content Content `json:"content" protobuf:"bytes,3,opt,name=content"`
	// author is the user who wrote the content, if that is known.
	// +optional
	Author string `json:"author,omitempty" protobuf:"bytes,4,opt,name=author"`
	// changeCause is the annotation kubernetes.io/change-cause that the Bundle had
	// then. If it was left as it was, it is about an earlier change.
	// +optional
	ChangeCause string `json:"changeCause,omitempty" protobuf:"bytes,5,opt,name=changeCause"`
	// artifacts name by digest what the content takes from outside. A revision that was
	// stored without them takes its digests from the chartPins in its Bundle's status.
	// +optional
	// +listType=atomic
	Artifacts []Artifact `json:"artifacts,omitempty" protobuf:"bytes,6,rep,name=artifacts"`
	// commits has, for each source of the content, the commit that its artifacts were built from.
	// +optional
	// +listType=atomic
	Commits []SourceCommit `json:"commits,omitempty" protobuf:"bytes,7,rep,name=commits"`
	// status says what has happened to the revision.
	// +optional
	Status RevisionStatus `json:"status,omitzero" protobuf:"bytes,8,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ClusterBundleRevisionList is a list of ClusterBundleRevisions.
type ClusterBundleRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the revisions.
	Items []ClusterBundleRevision `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// ArtifactKind is what an artifact holds.
// +enum
type ArtifactKind string

const (
	// ArtifactChart is the archive of a Helm chart.
	ArtifactChart ArtifactKind = "Chart"
	// ArtifactFolder is the objects of a source's folder, as JSON, one to a line.
	ArtifactFolder ArtifactKind = "Folder"
	// ArtifactValues is a source's file of values, as a JSON object.
	ArtifactValues ArtifactKind = "Values"
	// ArtifactImage is the manifest of a container image. The hub keeps only its digest.
	ArtifactImage ArtifactKind = "Image"
)

// Artifact is what one reference in a revision's content was resolved to.
type Artifact struct {
	// kind is what the artifact holds.
	Kind ArtifactKind `json:"kind" protobuf:"bytes,1,opt,name=kind,casttype=ArtifactKind"`
	// name is that of the entry in the content, such as a chart's. For a
	// version in a chart's memberValues, it is CHART/ENTRY. For a folder it is
	// SOURCE/FOLDER, and for a file of values SOURCE/PATH.
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// digest, as in sha256:<hex>, is that of its bytes.
	Digest string `json:"digest" protobuf:"bytes,3,opt,name=digest"`
	// bytes is its size, or 0 for an image.
	Bytes int64 `json:"bytes" protobuf:"varint,4,opt,name=bytes"`
	// version is the tag of an image, or the version of a chart that has a range.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,5,opt,name=version"`
}
