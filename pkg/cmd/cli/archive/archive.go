// Package archive is the format of a backup. Every release reads every earlier format.
package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	kind = "FlotillaBackup"
	// format changes only if an earlier release would misread the file.
	format = 1
)

// Backup is everything that a hub needs to carry on.
type Backup struct {
	// Hub is the name that the objects in the members are marked with.
	Hub string `json:"hub"`
	// Time is when the backup was taken.
	Time metav1.Time `json:"time"`
	// Namespaces are those that have Bundles. Members admit tenants by their labels.
	Namespaces []Metadata `json:"namespaces,omitempty"`
	// Credentials are the Secrets that members and Integrations refer to, if they were asked for.
	Credentials []Credential `json:"credentials,omitempty"`
	Members     []Member     `json:"members,omitempty"`
	// Bundles includes the ClusterBundles, which have no namespace.
	Bundles []Bundle `json:"bundles,omitempty"`
	// Integrations have no status here, because that only tells of their last use.
	Integrations []Integration `json:"integrations,omitempty"`
	// Charts has the artifacts of the Bundles' pins, those of their sources too, by their digests.
	Charts map[string][]byte `json:"charts,omitempty"`
}

// Integration is an Integration without its status.
type Integration struct {
	Metadata Metadata                 `json:"metadata"`
	Spec     v1alpha1.IntegrationSpec `json:"spec"`
}

// Metadata is the part of an object's metadata that means the same in another
// hub. An owner reference does not: the garbage collector would act on it.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// MetadataOf takes what a backup keeps.
func MetadataOf(meta metav1.ObjectMeta) Metadata {
	return Metadata{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: meta.Annotations}
}

// ObjectMeta returns the metadata of the object to create.
func (m Metadata) ObjectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations}
}

// Credential is a Secret of the server's namespace.
type Credential struct {
	Metadata Metadata          `json:"metadata"`
	Type     corev1.SecretType `json:"type,omitempty"`
	Data     map[string][]byte `json:"data"`
}

// Member is a MemberCluster.
type Member struct {
	Metadata Metadata                     `json:"metadata"`
	Spec     v1alpha1.MemberClusterSpec   `json:"spec"`
	Status   v1alpha1.MemberClusterStatus `json:"status"`
}

// Bundle is a Bundle or a ClusterBundle with its history.
type Bundle struct {
	Metadata Metadata `json:"metadata"`
	// ManagedFields lets a GitOps tool go on removing the fields that it set.
	ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	Spec          v1alpha1.BundleSpec         `json:"spec"`
	Status        v1alpha1.BundleStatus       `json:"status"`
	Revisions     []Revision                  `json:"revisions,omitempty"`
}

// Revision is numbered content.
type Revision struct {
	Number      int64                   `json:"number"`
	Content     v1alpha1.Content        `json:"content"`
	Author      string                  `json:"author,omitempty"`
	ChangeCause string                  `json:"changeCause,omitempty"`
	Artifacts   []v1alpha1.Artifact     `json:"artifacts,omitempty"`
	Commits     []v1alpha1.SourceCommit `json:"commits,omitempty"`
	Status      v1alpha1.RevisionStatus `json:"status,omitzero"`
}

type header struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
}

type file struct {
	header
	Backup
}

// Encode writes the backup as one JSON object, so that a file that was cut short does not parse.
func Encode(w io.Writer, backup *Backup) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(file{header{kind, format}, *backup})
}

// Decode reads a whole backup, or none of it.
func Decode(r io.Reader) (*Backup, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var head header
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("not a backup, or one that is damaged or cut short: %w", err)
	}
	if head.Kind != kind {
		return nil, errors.New("not a backup of Flotilla")
	}
	if head.Format != format {
		return nil, fmt.Errorf("the backup has format %d and this release reads format %d; "+
			"use the release that wrote it", head.Format, format)
	}
	// Dropping a field that a later release wrote could change what a Bundle does.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var content file
	if err := decoder.Decode(&content); err != nil {
		return nil, fmt.Errorf("the backup is damaged, or a later release wrote it: %w", err)
	}
	if content.Hub == "" {
		return nil, errors.New("the backup names no hub")
	}
	for digest, data := range content.Charts {
		if chart.Digest(data) != digest {
			return nil, fmt.Errorf("the backup is damaged: the chart %s has another digest", digest)
		}
	}
	return &content.Backup, nil
}
