package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxOperations = 256

	opAdd     = "add"
	opRemove  = "remove"
	opReplace = "replace"
	opMove    = "move"
	opCopy    = "copy"
	opTest    = "test"
)

var (
	// identityFields leaves out apiVersion, because a patch may change the version.
	identityFields = []manifest.Pointer{{"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}
	reservedFields = []manifest.Pointer{
		{"metadata", "labels", v1alpha1.LabelHub},
		{"metadata", "annotations", v1alpha1.AnnotationOwner},
		{"metadata", "annotations", v1alpha1.AnnotationHash},
		{"metadata", "annotations", v1alpha1.AnnotationAdopted},
		{"metadata", "annotations", v1alpha1.AnnotationCreatedBy},
		{"metadata", "annotations", v1alpha1.AnnotationHold},
		{"metadata", "annotations", v1alpha1.AnnotationHook},
		{"metadata", "annotations", v1alpha1.AnnotationReleasedBy},
		{"metadata", "annotations", v1alpha1.AnnotationConfidential},
		{"metadata", "annotations", v1alpha1.AnnotationHelmRelease},
		{"metadata", "annotations", v1alpha1.AnnotationChartVersion},
		{"metadata", "uid"},
		{"metadata", "resourceVersion"},
		{"metadata", "managedFields"},
		{"metadata", "ownerReferences"},
		{"metadata", "deletionTimestamp"},
	}
)

const (
	changesIdentity = "may not change the identity of an object"
	changesReserved = "may not change %s, which is for Flotilla or the member to set"
)

// ValidateOverrides returns what is wrong with the patches of the overrides,
// given the listed objects. path is that of the spec.
func ValidateOverrides(
	meter *budget.Meter, content *v1alpha1.Content, manifests []manifest.Manifest, path *field.Path,
) field.ErrorList {
	var errs field.ErrorList
	for i, spec := range content.Overrides {
		at := path.Child("overrides").Index(i).Child("patch")
		if spec.Type == v1alpha1.PatchOmit {
			if len(spec.Patch.Raw) > 0 {
				errs = append(errs, field.Forbidden(at, "an override of type Omit has no patch"))
			}
			continue
		}
		if err := meter.Charge(matchWork * len(manifests)); err != nil {
			return append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
		}
		patch, malformed := parsePatch(spec, content.Substitute, at)
		if len(malformed) > 0 {
			errs = append(errs, malformed...)
			continue
		}
		if object, ok := patch.(map[string]any); ok {
			errs = append(errs, validateIdentity(object, spec.Target, manifests, at)...)
		}
		n := firstDataRead(patch)
		if n >= 0 && reachesSecret(spec.Target, content, manifests) {
			errs = append(errs, field.Forbidden(at.Index(n), errReadsSecret.Error()+"; narrow the target"))
		}
	}
	return errs
}

// ValidateVariables returns what is wrong with the expressions in the listed
// objects, the patches and the values, at most one error for each. path is that of the spec.
func ValidateVariables(
	meter *budget.Meter, content *v1alpha1.Content, manifests []manifest.Manifest, path *field.Path,
) field.ErrorList {
	if !content.Substitute {
		return nil
	}
	var errs field.ErrorList
	// An expression that exceeds a limit for a made-up member would for any. Its other failures depend on the member.
	expressions := expressionSet{meter: meter, try: func(source string) error {
		if _, _, err := evaluate(meter, source, Member{Name: "member"}); budget.IsLimit(err) {
			return err
		}
		return nil
	}}
	scan := func(document any, secret bool, at *field.Path) {
		var fault *valueError
		if _, _, err := expressions.scan(document, secret); errors.As(err, &fault) {
			invalid := field.Invalid(at, field.OmitValueType{}, fault.err.Error())
			invalid.Field += fault.path
			errs = append(errs, invalid)
		}
	}
	for _, m := range manifests {
		// The other parts of an identity have a syntax that leaves no room for an expression.
		if strings.Contains(m.ID.Name, opening) {
			at := m.Path.Child("metadata", "name")
			errs = append(errs, field.Forbidden(at, "the identity of an object may not hold an expression"))
			continue
		}
		scan(m.Content, m.ID.GroupKind() == manifest.Secret, m.Path)
	}
	for i, spec := range content.Overrides {
		// ValidateOverrides reports a patch that does not decode.
		if patch, err := manifest.DecodeValue(spec.Patch.Raw); err == nil {
			scan(patch, mayBeSecret(spec.Target), path.Child("overrides").Index(i).Child("patch"))
		}
	}
	for at, values := range manifest.ValuesIn(content) {
		if decoded, err := manifest.Decode(values.Raw); err == nil {
			scan(decoded, false, at(path))
		}
	}
	return errs
}

// parsePatch decodes a patch into a map or, for type JSON, a list of maps. It
// checks all that does not depend on the objects. No error quotes a value.
func parsePatch(spec v1alpha1.Override, substitute bool, path *field.Path) (any, field.ErrorList) {
	invalid := func(detail string) field.ErrorList {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, detail)}
	}
	if len(spec.Patch.Raw) == 0 {
		return nil, field.ErrorList{field.Required(path, "")}
	}
	patch, err := manifest.DecodeValue(spec.Patch.Raw)
	if err != nil {
		return nil, invalid(err.Error())
	}
	if spec.Type != v1alpha1.PatchJSON {
		object, ok := patch.(map[string]any)
		if !ok {
			return nil, invalid("must be an object; a list of operations needs type JSON")
		}
		return patch, validateMergePatch(object, substitute, path)
	}
	operations, ok := patch.([]any)
	if !ok {
		return nil, invalid("must be a list of operations for type JSON")
	}
	if len(operations) > maxOperations {
		return nil, field.ErrorList{field.TooMany(path, len(operations), maxOperations)}
	}
	var errs field.ErrorList
	for i, operation := range operations {
		errs = append(errs, validateOperation(operation, substitute, path.Index(i))...)
	}
	return patch, errs
}

func validateMergePatch(patch map[string]any, substitute bool, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	_, hasMetadata := patch["metadata"]
	if hasMetadata && manifest.Map(patch, "metadata") == nil {
		return append(errs, field.TypeInvalid(path.Child("metadata"), field.OmitValueType{}, "must be an object"))
	}
	for _, reserved := range reservedFields {
		if _, set := lookup(patch, reserved); set {
			at := path.Child(reserved[0], reserved[1:]...)
			errs = append(errs, field.Forbidden(at, fmt.Sprintf(changesReserved, reserved)))
		}
	}
	for _, identity := range append([]manifest.Pointer{{"apiVersion"}}, identityFields...) {
		value, set := lookup(patch, identity)
		text, _ := value.(string)
		hasExpression := substitute && strings.Contains(text, opening)
		if set && (text == "" || hasExpression) {
			errs = append(errs, field.Forbidden(path.Child(identity[0], identity[1:]...), changesIdentity))
		}
	}
	return errs
}

// validateIdentity lets a patch repeat the identity of what it targets, as patches written for kustomize do.
func validateIdentity(
	patch map[string]any, target v1alpha1.Target, manifests []manifest.Manifest, path *field.Path,
) field.ErrorList {
	forbidden := func(at *field.Path, id manifest.ID) field.ErrorList {
		return field.ErrorList{field.Forbidden(at, changesIdentity+": the target matches "+id.String())}
	}
	for _, m := range manifests {
		if !m.ID.Matches(target) {
			continue
		}
		apiVersion := manifest.Text(patch, "apiVersion")
		if apiVersion != "" && groupOf(apiVersion) != m.ID.Group {
			return forbidden(path.Child("apiVersion"), m.ID)
		}
		for i, own := range []string{m.ID.Kind, m.ID.Name, m.ID.Namespace} {
			at := identityFields[i]
			text := manifest.Text(patch, at...)
			if text != "" && own != "" && text != own {
				return forbidden(path.Child(at[0], at[1:]...), m.ID)
			}
		}
	}
	return nil
}

func groupOf(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

func validateOperation(item any, substitute bool, path *field.Path) field.ErrorList {
	operation, ok := item.(map[string]any)
	if !ok {
		return field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, "must be an object with op and path")}
	}
	var errs field.ErrorList
	pointer := func(key string, writes bool) {
		text := manifest.Text(operation, key)
		parsed, err := manifest.ParsePointer(text)
		switch {
		case err != nil:
			errs = append(errs, field.Invalid(path.Child(key), text, err.Error()))
		case substitute && strings.Contains(text, opening):
			const detail = "only the value of an operation may hold an expression"
			errs = append(errs, field.Forbidden(path.Child(key), detail))
		case !writes:
		case len(parsed) == 1 && parsed[0] == "metadata", hasPrefixIn(parsed, identityFields):
			errs = append(errs, field.Forbidden(path.Child(key), changesIdentity))
		case hasPrefixIn(parsed, reservedFields):
			errs = append(errs, field.Forbidden(path.Child(key), fmt.Sprintf(changesReserved, parsed)))
		}
	}
	op := manifest.Text(operation, "op")
	switch op {
	case opAdd, opReplace, opTest:
		if _, set := operation["value"]; !set {
			errs = append(errs, field.Required(path.Child("value"), ""))
		}
	case opMove, opCopy:
		pointer("from", op == opMove)
	case opRemove:
	default:
		supported := []string{opAdd, opRemove, opReplace, opMove, opCopy, opTest}
		return field.ErrorList{field.NotSupported(path.Child("op"), op, supported)}
	}
	pointer("path", op != opTest)
	return errs
}

func hasPrefixIn(pointer manifest.Pointer, prefixes []manifest.Pointer) bool {
	return slices.ContainsFunc(prefixes, func(prefix manifest.Pointer) bool {
		return len(pointer) >= len(prefix) && slices.Equal(pointer[:len(prefix)], prefix)
	})
}

// firstDataRead returns the index of the first operation of a well-formed patch that reads data or stringData, or -1.
func firstDataRead(patch any) int {
	operations, _ := patch.([]any)
	return slices.IndexFunc(operations, func(item any) bool {
		operation, _ := item.(map[string]any)
		var read string
		switch operation["op"] {
		case opTest:
			read = manifest.Text(operation, "path")
		case opCopy, opMove:
			read = manifest.Text(operation, "from")
		default:
			return false
		}
		pointer, err := manifest.ParsePointer(read)
		return err != nil || pointer[0] == "data" || pointer[0] == "stringData"
	})
}

// reachesSecret reports whether a target can match a Secret that the Bundle lists or takes from the host.
func reachesSecret(target v1alpha1.Target, content *v1alpha1.Content, manifests []manifest.Manifest) bool {
	listed := func(m manifest.Manifest) bool { return m.ID.GroupKind() == manifest.Secret && m.ID.Matches(target) }
	fromHost := func(ref v1alpha1.HostReference) bool {
		name := DeliveredName(ref)
		return ref.Kind == manifest.Secret.Kind && groupOf(ref.APIVersion) == "" &&
			(name == "" || target.Name == "" || name == target.Name)
	}
	if !mayBeSecret(target) {
		return false
	}
	return slices.ContainsFunc(manifests, listed) || slices.ContainsFunc(content.FromHost, fromHost)
}
