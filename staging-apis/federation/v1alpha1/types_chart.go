package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Chart is a Helm chart that is rendered for each member. It comes from
// repository, chart and version, or from source and path, or from archive.
type Chart struct {
	// name is the name of the release, which templates see as .Release.Name.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// repository is the URL of a folder with an index.yaml, or begins with oci://.
	// A Bundle may name only one that an Integration offers to its namespace.
	// +optional
	Repository string `json:"repository,omitempty" protobuf:"bytes,2,opt,name=repository"`
	// chart is the name of the chart in the repository.
	// +optional
	Chart string `json:"chart,omitempty" protobuf:"bytes,3,opt,name=chart"`
	// version is the exact version of the chart, or a range such as 4.15.x, which is followed.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,4,opt,name=version"`
	// digest, as in sha256:<hex>, refuses any archive that has another. It requires an exact version.
	// +optional
	Digest string `json:"digest,omitempty" protobuf:"bytes,5,opt,name=digest"`
	// archive is the packed chart itself. It counts towards the size of the Bundle.
	// +optional
	Archive []byte `json:"archive,omitempty" protobuf:"bytes,6,opt,name=archive"`
	// namespace is the namespace of the release. Only a ClusterBundle may set it.
	// If unset, it is defaultNamespace, or the Bundle's own.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,7,opt,name=namespace"`
	// values are laid over those of the chart. A null removes one of those.
	// +optional
	// +patchStrategy=replace
	Values *Values `json:"values,omitempty" patchStrategy:"replace" protobuf:"bytes,8,opt,name=values"`
	// valuesFrom sets values from Secrets of the host, which are followed as they
	// change. Whoever writes this spec must be allowed to read them. Of the entries
	// with one path, a member gets the last that chooses it.
	// +optional
	// +listType=atomic
	ValuesFrom []ValueSource `json:"valuesFrom,omitempty" protobuf:"bytes,9,rep,name=valuesFrom"`
	// memberValues are laid over values and valuesFrom for some members, in order.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	MemberValues []MemberValues `json:"memberValues,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,10,rep,name=memberValues"`
	// skipSchemaValidation leaves out the check against values.schema.json.
	// +optional
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty" protobuf:"varint,11,opt,name=skipSchemaValidation"`
	// lookupNamespaces are where the function lookup may read, besides the
	// namespace of the release. Only a ClusterBundle may set it.
	// +optional
	// +listType=atomic
	LookupNamespaces []string `json:"lookupNamespaces,omitempty" protobuf:"bytes,12,rep,name=lookupNamespaces"`
	// reseed is any text. Changing it to one that the chart has not had draws its
	// random values anew. Removing it, a rollback and a restore keep them.
	// +optional
	Reseed string `json:"reseed,omitempty" protobuf:"bytes,13,opt,name=reseed"`

	// MemberSelector chooses among the Bundle's members those that get the chart.
	// With neither of its fields, all do.
	MemberSelector `json:",inline" protobuf:"bytes,14,opt,name=memberSelector"`

	// skipCRDs leaves out the objects in the chart's folder crds.
	// +optional
	SkipCRDs bool `json:"skipCRDs,omitempty" protobuf:"varint,15,opt,name=skipCRDs"`

	// rerender is any text. Changing it upgrades the chart, which then sees each
	// member's present version and APIs, and looks up objects anew.
	// +optional
	Rerender string `json:"rerender,omitempty" protobuf:"bytes,16,opt,name=rerender"`

	// integers are JSON pointers to the values that templates see as integers, as with
	// Helm's --set. Other numbers are floats, as in a file of values.
	// +optional
	// +listType=set
	Integers []string `json:"integers,omitempty" protobuf:"bytes,17,rep,name=integers"`

	// source is the name of the entry of sources that has the chart. It requires path.
	// +optional
	Source string `json:"source,omitempty" protobuf:"bytes,18,opt,name=source"`

	// path is the chart's folder or archive within the source. Its dependencies are fetched as
	// its Chart.lock says, through Integrations, or found in the source by file://.
	// +optional
	Path string `json:"path,omitempty" protobuf:"bytes,19,opt,name=path"`

	// valuesFiles are files in the Bundle's sources. They are merged in order, and values are laid over them.
	// +optional
	// +listType=atomic
	ValuesFiles []ValuesFile `json:"valuesFiles,omitempty" protobuf:"bytes,20,rep,name=valuesFiles"`
}

// Values is a JSON object, written in place.
type Values struct {
	// Raw is the object as JSON.
	Raw []byte `json:"-" protobuf:"bytes,1,opt,name=raw"`
}

// ValueSource sets one value to the text under a key of a Secret. That Secret
// is in the host, in the namespace with the same name as the release's namespace.
type ValueSource struct {
	// path has the keys that lead to the value, with dots between them. A dot
	// within a key is written \.
	Path string `json:"path" protobuf:"bytes,1,opt,name=path"`
	// secret is the name of the Secret.
	Secret string `json:"secret" protobuf:"bytes,2,opt,name=secret"`
	// key is the key within the Secret.
	Key string `json:"key" protobuf:"bytes,3,opt,name=key"`

	// MemberSelector chooses the members. With neither of its fields, all get the value.
	MemberSelector `json:",inline" protobuf:"bytes,4,opt,name=memberSelector"`
}

// MemberValues are values, or another version of the chart, for some members.
type MemberValues struct {
	// name identifies the entry within the chart.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// MemberSelector chooses the members.
	MemberSelector `json:",inline" protobuf:"bytes,2,opt,name=memberSelector"`
	// values are merged into the earlier ones. A list replaces the earlier list.
	// +optional
	// +patchStrategy=replace
	Values *Values `json:"values,omitempty" patchStrategy:"replace" protobuf:"bytes,3,opt,name=values"`

	// version takes the place of the chart's. It is exact, and requires a repository.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,4,opt,name=version"`

	// digest refuses any archive of that version that has another. It requires version.
	// +optional
	Digest string `json:"digest,omitempty" protobuf:"bytes,5,opt,name=digest"`

	// valuesFiles are files in the Bundle's sources. They are merged in order, and values are laid over them.
	// +optional
	// +listType=atomic
	ValuesFiles []ValuesFile `json:"valuesFiles,omitempty" protobuf:"bytes,6,rep,name=valuesFiles"`
}

// ChartPin says which archive a version of a chart was when the Bundle first fetched it.
type ChartPin struct {
	// repository is as in the spec.
	Repository string `json:"repository" protobuf:"bytes,1,opt,name=repository"`
	// chart is as in the spec.
	Chart string `json:"chart" protobuf:"bytes,2,opt,name=chart"`
	// version is as in the spec.
	Version string `json:"version" protobuf:"bytes,3,opt,name=version"`
	// digest is that of the archive.
	Digest string `json:"digest" protobuf:"bytes,4,opt,name=digest"`
	// bytes is the size of the archive.
	Bytes int64 `json:"bytes" protobuf:"varint,5,opt,name=bytes"`
	// firstRevision is the first revision that used the archive.
	FirstRevision int64 `json:"firstRevision" protobuf:"varint,6,opt,name=firstRevision"`
	// lastRevision is the latest revision that used it. The pin stays while any
	// revision from the first to that one is kept.
	LastRevision int64 `json:"lastRevision" protobuf:"varint,7,opt,name=lastRevision"`
}

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=create,get,list,watch,delete,deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ChartPart is up to 1 MiB of an artifact that Flotilla keeps: a chart's archive, or what
// was built from a source. Flotilla creates the parts, and deletes those that no pin needs.
type ChartPart struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is the SHA-256 of the
	// whole archive in hexadecimal, a hyphen, and the number of the part from 0.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// data are the bytes.
	Data []byte `json:"data" protobuf:"bytes,2,opt,name=data"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ChartPartList is a list of ChartParts.
type ChartPartList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the parts.
	Items []ChartPart `json:"items" protobuf:"bytes,2,rep,name=items"`
}
