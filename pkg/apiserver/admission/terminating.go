package admission

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
)

// Reviewing is a decorator of admission plugins. It lets a Bundle be previewed and approved while its namespace is
// being deleted, which may be waiting for just that. Neither creates anything there, though both are posted.
func Reviewing(plugin admission.Interface, name string) admission.Interface {
	mutating, isMutating := plugin.(admission.MutationInterface)
	if name != lifecycle.PluginName || !isMutating {
		return plugin
	}
	return exceptReviews{mutating}
}

type exceptReviews struct{ admission.MutationInterface }

func (e exceptReviews) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if subresource := a.GetSubresource(); subresource == "approve" || subresource == "preview" {
		return nil
	}
	return e.MutationInterface.Admit(ctx, a, o)
}
