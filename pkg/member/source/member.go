package source

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Distrust returns why an object must not stand for a member, or nil. Argo CD lets the developers of a project add
// and edit that project's clusters, so such a Secret's labels and address are not an administrator's word.
func Distrust(from v1alpha1.Source, object string) error {
	if from.Kind == v1alpha1.SourceSecret && len(secretValue(object, "project")) > 0 {
		return errors.New("it has the key project, so the developers of an Argo CD project can write it; " +
			"use `flotilla join` for that cluster")
	}
	return nil
}

// NewMember returns the MemberCluster for a source, whose object is given as JSON.
func NewMember(from v1alpha1.Source, object string) (*v1alpha1.MemberCluster, error) {
	if err := Distrust(from, object); err != nil {
		return nil, err
	}
	names := []string{from.Name}
	if from.Kind == v1alpha1.SourceSecret {
		// The key name holds what Argo CD calls the cluster. It may be any text, so the Secret's name is the fallback.
		names = []string{string(secretValue(object, "name")), from.Name}
	}
	i := slices.IndexFunc(names, func(name string) bool {
		return len(name) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
	})
	if i < 0 {
		return nil, fmt.Errorf("its name is longer than the %d characters of a member's; "+
			"create a MemberCluster with this spec.source yourself", validation.DNS1123LabelMaxLength)
	}
	member := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: names[i]}, Spec: specOf(from)}
	return WithLabels(member, object), nil
}

func specOf(from v1alpha1.Source) v1alpha1.MemberClusterSpec {
	return v1alpha1.MemberClusterSpec{Source: &from, DeletionPolicy: v1alpha1.DeletionOrphan}
}

// WithLabels returns a copy of a member that has its source's labels as they are now, and keeps all others.
func WithLabels(member *v1alpha1.MemberCluster, object string) *v1alpha1.MemberCluster {
	member = member.DeepCopy()
	member.Labels = ownLabels(member)
	var keys []string
	for key, value := range gjson.Get(object, "metadata.labels").Map() {
		if key != labelArgoType {
			keys = append(keys, key)
			metav1.SetMetaDataLabel(&member.ObjectMeta, key, value.Str)
		}
	}
	slices.Sort(keys)
	metav1.SetMetaDataAnnotation(&member.ObjectMeta, v1alpha1.AnnotationSourceLabels, strings.Join(keys, ","))
	return member
}

// ownLabels returns the labels that a member does not have from its source.
func ownLabels(member *v1alpha1.MemberCluster) map[string]string {
	labels := maps.Clone(member.Labels)
	for key := range strings.SplitSeq(member.Annotations[v1alpha1.AnnotationSourceLabels], ",") {
		delete(labels, key)
	}
	return labels
}

// Edited reports whether a member has anything that its source did not give it, which deleting it would lose.
// It goes by content and not by field managers, which a restore does not bring back.
func Edited(member *v1alpha1.MemberCluster) bool {
	_, synced := member.Annotations[v1alpha1.AnnotationSourceLabels]
	if !synced {
		return true
	}
	hasOwnMetadata := len(member.Annotations) > 1 || len(ownLabels(member)) > 0
	return hasOwnMetadata || !equality.Semantic.DeepEqual(member.Spec, specOf(*member.Spec.Source))
}
