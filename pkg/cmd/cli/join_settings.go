package cli

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// memberSettings are the flags of join that go into the MemberCluster.
type memberSettings struct {
	labels  []string
	tenants []string
	taints  []string
	paused  *bool
	proxy   *bool
}

// applyTo adds the settings to what the member has.
func (s memberSettings) applyTo(member *v1alpha1.MemberCluster) error {
	for _, label := range s.labels {
		key, value, ok := strings.Cut(label, "=")
		validKey := len(validation.IsQualifiedName(key)) == 0
		validValue := len(validation.IsValidLabelValue(value)) == 0
		if !ok || !validKey || !validValue {
			return fmt.Errorf("--labels: %q is not a label such as region=eu", label)
		}
		metav1.SetMetaDataLabel(&member.ObjectMeta, key, value)
	}
	for _, text := range s.taints {
		taint, err := parseTaint(text)
		if err != nil {
			return err
		}
		member.Spec.Taints = slices.DeleteFunc(member.Spec.Taints, func(t v1alpha1.Taint) bool {
			return t.Key == taint.Key && t.Effect == taint.Effect
		})
		member.Spec.Taints = append(member.Spec.Taints, taint)
	}
	for _, text := range s.tenants {
		tenant, err := parseTenant(text)
		if err != nil {
			return err
		}
		member.Spec.Tenants = withTenant(member.Spec.Tenants, tenant)
	}
	if s.paused != nil {
		member.Spec.Paused = *s.paused
	}
	if s.proxy != nil {
		member.Spec.Proxy = nil
		if *s.proxy {
			member.Spec.Proxy = &v1alpha1.Proxy{}
		}
	}
	return nil
}

func parseTaint(text string) (v1alpha1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := v1alpha1.Taint{Key: key, Value: value, Effect: v1alpha1.TaintEffect(effect)}
	knownEffect := taint.Effect == v1alpha1.TaintEffectNoSchedule || taint.Effect == v1alpha1.TaintEffectNoExecute
	if key == "" || !knownEffect {
		return taint, fmt.Errorf("--taint: %q is not KEY[=VALUE]:NoSchedule or KEY[=VALUE]:NoExecute", text)
	}
	return taint, nil
}

// noAccount, in place of a ServiceAccount, asks for the hub's own rights.
const noAccount = "-"

// parseTenant leaves noAccount as it is, so that it can be told from an account that was not mentioned.
func parseTenant(text string) (v1alpha1.Tenant, error) {
	namespace, account, hasAccount := strings.Cut(text, "=")
	tenant := v1alpha1.Tenant{NamespaceSelector: &metav1.LabelSelector{}, ServiceAccountName: account}
	validNamespace := namespace == "*" || len(validation.IsDNS1123Label(namespace)) == 0
	// "NAMESPACE=" is refused, because an account that went missing in a script must not mean the hub's own rights.
	validAccount := !hasAccount || account == noAccount || len(validation.IsDNS1123Subdomain(account)) == 0
	if !validNamespace || !validAccount {
		return tenant, fmt.Errorf("--tenant: %q is not NAMESPACE, NAMESPACE=SERVICEACCOUNT or NAMESPACE=-", text)
	}
	if namespace != "*" {
		tenant.NamespaceSelector.MatchLabels = map[string]string{corev1.LabelMetadataName: namespace}
	}
	return tenant, nil
}

// withTenant admits namespaces. The first match wins, so the account named for one namespace goes ahead
// of all selectors. An entry that names no account goes last, where it changes nobody's rights.
func withTenant(tenants []v1alpha1.Tenant, tenant v1alpha1.Tenant) []v1alpha1.Tenant {
	same := func(t v1alpha1.Tenant) bool {
		return equality.Semantic.DeepEqual(t.NamespaceSelector, tenant.NamespaceSelector)
	}
	everybody := func(t v1alpha1.Tenant) bool {
		return equality.Semantic.DeepEqual(t.NamespaceSelector, &metav1.LabelSelector{})
	}
	switch tenant.ServiceAccountName {
	case "":
		if slices.ContainsFunc(tenants, same) || slices.ContainsFunc(tenants, everybody) {
			return tenants
		}
		return append(tenants, tenant)
	case noAccount:
		tenant.ServiceAccountName = ""
	}
	if !everybody(tenant) {
		others := slices.DeleteFunc(tenants, same)
		return slices.Insert(others, 0, tenant)
	}
	if i := slices.IndexFunc(tenants, same); i >= 0 {
		return slices.Replace(tenants, i, i+1, tenant)
	}
	return append(tenants, tenant)
}
