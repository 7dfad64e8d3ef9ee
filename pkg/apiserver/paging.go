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

	// The selectors are applied here, so that the storage reads no more than it is asked for.
	found := &findings{wanted: options.Predicate, metadataOnly: budget.RequestOf(ctx).MetadataOnly}
	options.Predicate.Label = labels.Everything()
	options.Predicate.Field = fields.Everything()
	layout := p.ledger.Layout(scope)
	for {
		// Without a valid token, the list begins at the start or is refused.
		from, _, _ := storage.DecodeContinue(options.Predicate.Continue, "")
		options.Predicate.Limit = found.limit(layout.Fit(from, pageBytes))
		page := list.DeepCopyObject()
		err := p.Interface.GetList(ctx, key, options, page)
		if rest := afterCompaction(ctx, err); rest != "" {
			options.Predicate.Continue = rest
			continue
		}
		if err != nil {
			return err
		}
		if err := meta.EachListItemWithAlloc(page, found.consider); err != nil {
			return err
		}
		position, _ := meta.ListAccessor(page) // It is a list.
		if position.GetContinue() == "" || found.enough() {
			result, _ := meta.ListAccessor(list)
			result.SetResourceVersion(position.GetResourceVersion())
			result.SetContinue(position.GetContinue())
			return meta.SetList(list, found.items)
		}
		// The token names the resource version of the first page.
		options.Predicate.Continue = position.GetContinue()
		options.ResourceVersion = ""
		options.ResourceVersionMatch = ""
	}
}

// findings are the objects that one answer has so far.
type findings struct {
	wanted       storage.SelectionPredicate
	metadataOnly bool

	items []runtime.Object
	bytes int
}

// consider adds an object if the selectors match it.
func (f *findings) consider(item runtime.Object) error {
	matches, err := f.wanted.Matches(item)
	if !matches {
		return err
	}
	content, _ := contentOf(item)
	if f.metadataOnly {
		*content = v1alpha1.Content{}
	}
	f.items = append(f.items, item)
	f.bytes += content.Size()
	return err
}

// limit returns how many objects to read next, given how many fit in a page.
func (f *findings) limit(fit int64) int64 {
	if f.wanted.Limit <= 0 {
		return fit
	}
	return min(fit, f.wanted.Limit-int64(len(f.items)))
}

// enough is never true for a client that takes no pages.
func (f *findings) enough() bool {
	if f.wanted.Limit <= 0 {
		return false
	}
	return int64(len(f.items)) >= f.wanted.Limit || f.bytes >= pageBytes/2
}

// afterCompaction returns the token with which deleting a collection goes on if the history that it lists has been
// dropped. A full store drops its history early, and what is to be deleted need not be listed as of one moment.
func afterCompaction(ctx context.Context, err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsResourceExpired(err) {
		return ""
	}
	info, _ := request.RequestInfoFrom(ctx)
	if info == nil || info.Verb != "deletecollection" {
		return ""
	}
	return status.ErrStatus.Continue
}
