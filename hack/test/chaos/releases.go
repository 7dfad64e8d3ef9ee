package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// imageName is that of the environments' image in the registry.
const imageName = "shop/web"

// nextVersion is higher than all before, and ends with its serial.
func (r *run) nextVersion() string { return fmt.Sprintf("1.1.%d", r.next()) }

func (r *run) publishImage(ctx context.Context) error {
	tag := r.nextVersion()
	r.note("publish the image %s", tag)
	var digest string
	var err error
	// The audit is held up meanwhile, because it must know the digest before it hears of a member that has it.
	r.audit.with(func() {
		digest, err = sources.PushImage(ctx, r.sources.registry, imageName, tag, tag)
		r.audit.images[tag+"@"+digest] = true
	})
	if err != nil {
		return err
	}
	r.images = append(r.images, tag+"@"+digest)
	return r.mayRefresh(ctx, stagingApp)
}

func (r *run) publishChart(ctx context.Context) error {
	r.chart = r.nextVersion()
	r.note("publish the chart %s", r.chart)
	archive := environmentChart(r.chart, r.sources.registryAddress()+"/"+imageName)
	if err := sources.PushChart(ctx, r.sources.registry, "shop/app", r.chart, archive); err != nil {
		return err
	}
	return r.mayRefresh(ctx, stagingApp)
}

// publishDecoy pushes an image that must not be taken: a lower version, one outside the range, a pre-release,
// or another build under a tag that the hub has taken already.
func (r *run) publishDecoy(ctx context.Context) error {
	serial := r.next()
	taken, _, _ := strings.Cut(r.takenImage, "@")
	tag := pick(r, []string{
		fmt.Sprintf("1.0.%d", serial), fmt.Sprintf("2.0.%d", serial), fmt.Sprintf("1.2.%d-rc.1", serial), taken,
	})
	r.note("publish a decoy as the image %s", tag)
	if _, err := sources.PushImage(ctx, r.sources.registry, imageName, tag, newValue("decoy", serial)); err != nil {
		return err
	}
	return r.mayRefresh(ctx, stagingApp)
}

// promote asks for the best revision of staging to go to production, or for one of its latest, which may not be good.
func (r *run) promote(ctx context.Context) error {
	back := r.rand.Int64N(6)
	upstream, err := r.readAppPatiently(ctx, r.app(stagingApp))
	if err != nil {
		return err
	}
	var revision int64
	if back < 3 {
		revision = max(1, upstream.Status.Revision-back)
	}
	if err := r.requestPromotion(ctx, revision, r.next()); err != nil {
		r.note("not promoted: %v", err)
	}
	return nil
}

// requestPromotion does as a person does: it looks at what would be promoted, and asks for exactly that.
func (r *run) requestPromotion(ctx context.Context, revision int64, serial int) error {
	if len(r.troubled) > 0 {
		// The hub asks the repositories before it answers.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
	}
	bundles := r.api.Bundles(r.namespace)
	request := &v1alpha1.Promotion{ObjectMeta: metav1.ObjectMeta{Name: r.nameOf(r.app(productionApp))}, Revision: revision}
	shown, err := bundles.Promote(ctx, request.Name, request, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	release := r.releaseIn(shown.Offer.Commits, shown.Offer.Versions)
	r.note("promote revision %d of staging: %s", shown.Revision, release)
	r.audit.promote(release, serial)
	request.Revision, request.ID = shown.Revision, shown.ID
	_, err = bundles.Promote(ctx, request.Name, request, metav1.CreateOptions{})
	r.inProduction = release
	r.promotionInDoubt = err != nil
	return err
}

// followPromotion works out what production is to run at rest. It fails until that is known.
func (r *run) followPromotion(ctx context.Context, stored *v1alpha1.Bundle) error {
	status := stored.Status.Promotion
	switch {
	case status != nil && status.Requested != nil:
		return errors.New("a promotion is still under way")
	case status == nil || status.Last == nil:
		return errors.Join(errors.New("nothing has been promoted yet"), r.requestPromotion(ctx, 0, r.serial))
	case r.promotionInDoubt || status.Refusal != "":
		// Only the hub knows which request was the last to be carried out. The audit knows that there was one.
		r.inProduction = r.releaseIn(status.Last.Offer.Commits, status.Last.Offer.Versions)
	}
	return nil
}

// releaseIn returns the release that an offer or a revision stands for.
func (r *run) releaseIn(commits []v1alpha1.SourceCommit, versions []v1alpha1.ResolvedVersion) string {
	var value, chart, image string
	for _, c := range commits {
		value = r.commitOf(c.Commit).release
	}
	for _, v := range versions {
		if v.Kind == v1alpha1.ArtifactChart {
			chart = v.Version
		} else {
			image = v.Version + "@" + v.Digest
		}
	}
	return releaseOf(value, chart, image)
}

// latestOf returns what a status says that the latest revision of an app has. Any goroutine may call it.
func (r *run) latestOf(a *app, stored *v1alpha1.Bundle) listing {
	status := &stored.Status
	var commits []v1alpha1.SourceCommit
	for _, pin := range status.SourcePins {
		if pin.FirstRevision <= status.Revision && status.Revision <= pin.LastRevision {
			commits = append(commits, pin.SourceCommit)
		}
	}
	var versions []v1alpha1.ResolvedVersion
	for _, pin := range status.VersionPins {
		if pin.FirstRevision <= status.Revision && status.Revision <= pin.LastRevision {
			versions = append(versions, pin.ResolvedVersion)
		}
	}
	switch {
	case a.isEnvironment():
		return listing{a.workload: r.releaseIn(commits, versions)}
	case a.followsFolder() && len(commits) > 0:
		return r.commitOf(commits[0].Commit).listing(a.name)
	}
	return listing{a.workload: stored.Annotations["value"]}
}
