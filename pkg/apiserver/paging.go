package apiserver

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pageBytes is about the most that a page of a list holds, unless its client takes no pages.
const pageBytes = 32 << 20

// paging bounds a list by bytes. The generic storage goes by the number of objects, of
// which 500 can take gigabytes, and reads ever larger pages while a selector finds too few.
type paging struct {
	storage.Interface
	resource string
	ledger   *quota.Ledger
}

func (p paging) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	scope, kept := quota.ScopeOf(p.resource, request.NamespaceValue(ctx))
	if !kept || !options.Recursive || p.ledger.Measure(scope) <= pageBytes {
		return p.Interface.GetList(ctx, key, options, list)
	}

	wanted, empty, layout := options.Predicate, list.DeepCopyObject(), p.ledger.Layout(scope)
	options.Predicate.Label, options.Predicate.Field = labels.Everything(), fields.Everything()
	var (
		items []runtime.Object
		bytes int
	)
	for {
		// Without a valid token, the list begins at the start or is refused.
		from, _, _ := storage.DecodeContinue(options.Predicate.Continue, "")
		fit := layout.Fit(from, pageBytes)
		if options.Predicate.Limit = fit; wanted.Limit > 0 {
			options.Predicate.Limit = min(fit, wanted.Limit-int64(len(items)))
		}
		page := empty.DeepCopyObject()
		err := p.Interface.GetList(ctx, key, options, page)
		if rest := afterCompaction(ctx, err); rest != "" {
			options.Predicate.Continue = rest
			continue
		}
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
				matches, err := wanted.Matches(item)
				if content, _ := contentOf(item); matches {
					if budget.RequestOf(ctx).MetadataOnly {
						*content = v1alpha1.Content{}
					}
					items, bytes = append(items, item), bytes+content.Size()
				}
				return err
			})
		}
		if err != nil {
			return err
		}
		position, _ := meta.ListAccessor(page) // It is a list.
		if position.GetContinue() == "" || wanted.Limit > 0 && (int64(len(items)) >= wanted.Limit || bytes >= pageBytes/2) {
			result, _ := meta.ListAccessor(list)
			result.SetResourceVersion(position.GetResourceVersion())
			result.SetContinue(position.GetContinue())
			return meta.SetList(list, items)
		}
		// The token names the resource version of the first page.
		options.Predicate.Continue, options.ResourceVersion, options.ResourceVersionMatch = position.GetContinue(), "", ""
	}
}

// afterCompaction returns the token with which deleting a collection goes on if the history that it lists has been dropped.
// A full store drops its history early, and what is to be deleted need not be listed as of one moment.
func afterCompaction(ctx context.Context, err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if info, _ := request.RequestInfoFrom(ctx); !ok || !apierrors.IsResourceExpired(err) || info == nil || info.Verb != "deletecollection" {
		return ""
	}
	return status.ErrStatus.Continue
}
