package bundle

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	client "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// offers works out what a Bundle may take from the one that it promotes from. It reads that one with the server's
// own rights, because admission has asked for those of whoever wrote promoteFrom.
type offers struct {
	bundles  *resource
	hub      client.FederationV1alpha1Interface
	ancestry Ancestry
}

// find returns the promotion of an upstream revision or, with 0, of the latest that has soaked.
func (o offers) find(ctx context.Context, b *v1alpha1.Bundle, number int64) (*v1alpha1.PromotionRecord, error) {
	from, promotes := artifact.UpstreamOf(b)
	switch {
	case !promotes:
		return nil, o.bundles.refuse(b.Name, errors.New("it has no spec.promoteFrom"))
	case b.DeletionTimestamp != nil:
		return nil, o.bundles.refuse(b.Name, errors.New("it is being deleted"))
	case b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete:
		return nil, o.bundles.refuse(b.Name, errors.New("it is being restored"))
	}
	// The upstream Bundle and the repositories may take long to read, which must not hold up large writes.
	budget.RequestOf(ctx).Leave()
	ctx, cancel := context.WithTimeout(ctx, ancestryTime)
	defer cancel()
	record, err := o.offerOf(ctx, b, from, number)
	if err != nil {
		return nil, o.bundles.refuse(b.Name, err)
	}
	switch refusal := o.ancestry.Confirm(ctx, b, &record.Offer); {
	case refusal == nil:
		return record, nil
	case refusal.Reason == v1alpha1.ReasonSourceUnavailable:
		return nil, apierrors.NewServiceUnavailable(refusal.Message)
	default:
		return nil, o.bundles.refuse(b.Name, refusal)
	}
}

func (o offers) offerOf(
	ctx context.Context, b *v1alpha1.Bundle, from manifest.Owner, number int64,
) (*v1alpha1.PromotionRecord, error) {
	upstream, err := o.read(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", from, err)
	}
	good, passedOver, err := artifact.Promotable(b, upstream, number, time.Now())
	if err != nil {
		return nil, err
	}
	revision, err := history.Get(ctx, o.hub, upstream, good.Revision)
	if err != nil {
		return nil, fmt.Errorf("reading revision %d of %s: %w", good.Revision, from, err)
	}
	supply, err := artifact.SupplyOf(upstream, revision)
	if err != nil {
		return nil, fmt.Errorf("revision %d of %s: %w", good.Revision, from, err)
	}
	offer, err := artifact.OfferOf(b, good, supply)
	if err != nil {
		return nil, err
	}
	return &v1alpha1.PromotionRecord{Offer: *offer, PassedOver: passedOver}, nil
}

func (o offers) read(ctx context.Context, owner manifest.Owner) (*v1alpha1.Bundle, error) {
	if owner.Namespaced() {
		return o.hub.Bundles(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	}
	b, err := o.hub.ClusterBundles().Get(ctx, owner.Name, metav1.GetOptions{})
	return (*v1alpha1.Bundle)(b), err
}

// applyTo changes a stored Bundle as the promotion would that an annotation of a preview names.
func (o offers) applyTo(ctx context.Context, b *v1alpha1.Bundle, annotation string) error {
	number, err := strconv.ParseInt(annotation, 10, 64)
	if err != nil || number < 1 {
		path := field.NewPath("metadata", "annotations").Key(v1alpha1.AnnotationPreviewPromotion)
		errs := field.ErrorList{field.Invalid(path, annotation, "must be the number of a revision")}
		return invalid(o.bundles.kind, b.Name, errs)
	}
	record, err := o.find(ctx, b, number)
	if err == nil {
		artifact.AsIfPromoted(b, &record.Offer)
	}
	return err
}

// promote puts a request in the status, where the controller finds it.
type promote struct {
	offers
	status *registry.Status
}

var _ rest.NamedCreater = (*promote)(nil)

func (*promote) New() runtime.Object { return &v1alpha1.Promotion{} }

func (*promote) Destroy() {}

func (p *promote) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	promotion := object.(*v1alpha1.Promotion)
	if err := accept(ctx, "Promotion", name, promotion, validation.Promotion(promotion), admit); err != nil {
		return nil, err
	}
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	b, err := p.bundles.stored(ctx, name)
	if err != nil {
		return nil, err
	}
	record, err := p.find(ctx, b, promotion.Revision)
	if err != nil {
		return nil, err
	}
	if promotion.ID != "" && promotion.ID != record.Offer.ID {
		return nil, p.bundles.refuse(name, errors.New("what would be promoted has changed since it was reviewed"))
	}
	record.User = caller
	record.Time = metav1.Now().Rfc3339Copy()
	_, err = changeStatus(ctx, p.status, name, options, func(latest *v1alpha1.Bundle) error {
		if err := requestPromotion(latest, b, record); err != nil {
			return p.bundles.refuse(name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	promotion.Revision = record.Offer.Revision
	promotion.ID = record.Offer.ID
	promotion.Offer = &record.Offer
	return promotion, nil
}

// requestPromotion notes a request in a Bundle, unless that is no longer the one that it was worked out for.
func requestPromotion(b, checked *v1alpha1.Bundle, record *v1alpha1.PromotionRecord) error {
	if b.UID != checked.UID || b.Generation != checked.Generation {
		return errors.New("it has been edited meanwhile; try again")
	}
	if err := artifact.CheckRequest(b, &record.Offer); err != nil {
		return err
	}
	if b.Status.Promotion == nil {
		b.Status.Promotion = &v1alpha1.PromotionStatus{}
	}
	if other := b.Status.Promotion.Requested; other != nil {
		return fmt.Errorf("the promotion of revision %d by %s is still under way", other.Offer.Revision, other.User)
	}
	b.Status.Promotion.Requested = record
	b.Status.Promotion.Refusal = ""
	return nil
}
