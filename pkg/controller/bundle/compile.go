package bundle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/hub/fromhost"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// compiledRevision is the content of a revision, and what was last made of it.
type compiledRevision struct {
	content *v1alpha1.Content
	// listed are the artifacts that the revision was stored or pinned with. No others will do for it.
	listed []v1alpha1.Artifact
	plan.Revision
	// wanted is what the Bundle asks for with this revision's folders. It is nil until it is the latest, and compiled.
	wanted *assignment.Wanted
	// The revision is compiled again when its inputs are no longer these.
	inputs  compileInputs
	generic background.Job[[]template.Output]
	// listings are the host objects that only some members need, and variants is nil until it has been asked for those.
	listings fromhost.Listings
	variants *fromhost.Variants
	// size is the memory that the template and its variants take, or would take if there were room for them.
	// variantsSize is the part of the variants.
	size, variantsSize int
}

// compileInputs is what a template depends on, besides the content of its revision.
type compileInputs struct {
	artifacts []v1alpha1.Artifact
	host      fromhost.Objects
	ignore    []v1alpha1.IgnoreRule
	// divided is true if the revision has generators and the Bundle replica rules, which need the generic render.
	divided bool
	// placed is true once the files and lines of the objects in its folders are at hand, if a fault could need them.
	placed bool
}

func (in compileInputs) equal(other compileInputs) bool {
	sameSettings := in.divided == other.divided && in.placed == other.placed && reflect.DeepEqual(in.ignore, other.ignore)
	return sameSettings && slices.Equal(in.artifacts, other.artifacts) && slices.Equal(in.host, other.host)
}

// contentsOf returns the content of each compiled revision, by its number.
func contentsOf(compiled map[int64]*compiledRevision) map[int64]*v1alpha1.Content {
	contents := make(map[int64]*v1alpha1.Content, len(compiled))
	for number, revision := range compiled {
		contents[number] = revision.content
	}
	return contents
}

// compileRevisions returns the revisions that a decision may need. It forgets the others.
func (c *Controller) compileRevisions(
	ctx context.Context, s *snapshot, resolving *resolve.Pass, fleet *placement.Fleet,
) map[int64]plan.Revision {
	numbers := plan.RevisionsOf(s.bundle)
	if s.unloaded && s.bundle.DeletionTimestamp != nil {
		// It is deleted without its content, which must not be taken for a revision with no objects.
		numbers = nil
	}
	if s.compiled == nil {
		s.compiled = map[int64]*compiledRevision{}
	}
	for number, r := range s.compiled {
		if !slices.Contains(numbers, number) {
			r.generic.Stop()
			delete(s.compiled, number)
		}
	}
	_ = c.limits.holdTemplates(s, nil, 0) // Holding no more than before always succeeds.
	compiled := make(map[int64]plan.Revision, len(numbers))
	for _, number := range numbers {
		revision, err := c.loadRevision(ctx, s, resolving, number)
		if err == nil && number == s.bundle.Status.Revision {
			s.learnFolders(s.compiled[number])
		}
		if err == nil && fleet.Gated() > 0 {
			revision.Host, err = c.hostDigests(ctx, s, s.compiled[number])
		}
		if err == nil && revision.Template != nil {
			revision.Variants, err = c.variantsOf(ctx, s, number, fleet)
		}
		if err != nil {
			revision = plan.Revision{Err: err}
		}
		compiled[number] = revision
	}
	return compiled
}

// learnFolders has a decision know which objects the folders of the latest revision hold.
func (s *snapshot) learnFolders(latest *compiledRevision) {
	if latest.Template == nil || !template.HasFolders(latest.content) {
		return
	}
	if latest.wanted == nil {
		latest.wanted = assignment.WantedWithFolders(s.bundle, latest.Template)
	}
	s.wanted = latest.wanted
}

// hostDigests returns what gates are to know of a compiled revision's host objects.
func (c *Controller) hostDigests(ctx context.Context, s *snapshot, r *compiledRevision) ([]plan.HostReference, error) {
	hasNone := len(r.content.FromHost)+len(r.inputs.host) == 0
	if hasNone || r.Host != nil || r.Template == nil {
		return r.Host, nil
	}
	key, err := c.digestKey.Get(ctx)
	if err != nil {
		return nil, err
	}
	r.Host, err = r.inputs.host.Digests(s.meter, key, plan.OwnerOf(s.bundle), r.content)
	return r.Host, err
}

// variantsOf returns a compiled revision as each member gets it, or nil if that is the same for all.
func (c *Controller) variantsOf(
	ctx context.Context, s *snapshot, number int64, fleet *placement.Fleet,
) (map[string]*plan.Variant, error) {
	r := s.compiled[number]
	if len(r.listings) == 0 && !template.LeavesOut(r.content) {
		return nil, nil
	}
	owner := plan.OwnerOf(s.bundle)
	if r.variants == nil {
		shared := fromhost.Shared{Owner: owner, Content: r.content, Template: r.Template, Objects: r.inputs.host}
		if number == s.bundle.Status.Revision {
			shared.Wanted = s.wanted
		}
		r.variants = fromhost.NewVariants(shared)
	}
	if err := s.meter.Charge(plan.CandidatesWork(s.bundle, fleet)); err != nil {
		return nil, err
	}
	request := fromhost.Request{Members: plan.Candidates(s.bundle, fleet), Listings: r.listings}
	if fleet.Gated() > 0 && len(r.listings)+len(r.Host) > 0 {
		key, err := c.digestKey.Get(ctx)
		if err != nil {
			return nil, err
		}
		request.Key = key
		request.SharedDigests = r.Host
	}
	variants, err := r.variants.Build(s.meter, request)
	if err != nil {
		return nil, err
	}
	size := r.size - r.variantsSize + r.variants.Size()
	if err := c.limits.holdTemplates(s, r, size); err != nil {
		r.variants = nil
		c.decisions.AddAfter(owner, roomRecheck)
		return nil, err
	}
	r.size = size
	r.variantsSize = r.variants.Size()
	return variants, nil
}

// retainRevisions stops following the host objects of revisions that are no longer needed.
func (c *Controller) retainRevisions(s *snapshot) {
	c.follower.Retain(plan.OwnerOf(s.bundle), slices.Collect(maps.Values(contentsOf(s.compiled))))
	if plan.BeingRestored(s.bundle) {
		// Its revisions are about to be numbered anew.
		clear(s.compiled)
	}
}

// loadRevision reads, resolves and compiles a revision, as far as that has not been done. An error may pass by itself.
func (c *Controller) loadRevision(
	ctx context.Context, s *snapshot, resolving *resolve.Pass, number int64,
) (plan.Revision, error) {
	owner := plan.OwnerOf(s.bundle)
	r := s.compiled[number]
	if r == nil {
		stored, err := c.revisions.Read(ctx, s.bundle, number)
		if err != nil {
			return plan.Revision{}, err
		}
		r = &compiledRevision{content: new(stored.Content), listed: stored.Artifacts}
		s.compiled[number] = r
	}
	if r.listed == nil {
		r.listed, _ = artifact.Pinned(s.bundle.Status.ChartPins, number, r.content)
	}
	// The fetches and the watches both begin before either error is returned.
	artifacts, unresolved := resolving.Resolve(number, r.content, r.listed)
	host, listings, err := c.follower.Objects(owner, r.content)
	if err != nil {
		// Nothing tells of room for another watch.
		c.decisions.AddAfter(owner, roomRecheck)
		return plan.Revision{}, err
	}
	if unresolved != nil {
		return plan.Revision{}, unresolved
	}
	inputs := compileInputs{
		artifacts: artifacts, host: host, ignore: s.bundle.Spec.Drift.Ignore,
		divided: template.Generates(r.content) && len(s.bundle.Spec.Replicas) > 0,
		placed:  r.inputs.placed || template.MayOverlap(r.content) && c.hasPlaces(owner, artifacts),
	}
	if !inputs.equal(r.inputs) {
		r.generic.Stop()
		*r = compiledRevision{content: r.content, listed: r.listed, inputs: inputs}
	}
	r.listings = listings
	if r.Content == nil {
		err = c.compile(ctx, s, r, number)
	}
	return r.Revision, err
}

// compile gives a revision its template, or the fault that keeps it from having one, within its namespace's memory.
func (c *Controller) compile(ctx context.Context, s *snapshot, r *compiledRevision, number int64) error {
	owner := plan.OwnerOf(s.bundle)
	hold := func(size int) error {
		err := c.limits.holdTemplates(s, r, size)
		if err != nil {
			c.decisions.AddAfter(owner, roomRecheck)
		}
		return err
	}
	if err := hold(max(r.size, r.content.Size())); err != nil {
		return err
	}
	artifacts, err := c.resolver.Open(ctx, owner, r.content, r.inputs.artifacts)
	if err != nil {
		// Nothing tells when what the hub has lost is back.
		c.decisions.AddAfter(owner, roomRecheck)
		return err
	}
	if r.inputs.placed {
		c.addPlaces(owner, artifacts)
	}
	compiled, fault := r.inputs.host.Compile(template.Input{
		Marks: manifest.Marks{Hub: c.HubName, Owner: owner}, Revision: fmt.Sprint(s.bundle.UID, "/", number),
		Content: r.content, Ignore: r.inputs.ignore, Meter: s.meter,
		Artifacts: artifacts,
	})
	var unfinished error
	if fault == nil && r.inputs.divided {
		unfinished = c.renderGeneric(s, r, compiled)
	}
	if err := cmp.Or(s.meter.Err(), unfinished); err != nil {
		return err
	}
	r.size = 0
	if fault == nil {
		r.size = compiled.Size()
	}
	if err := hold(r.size); err != nil {
		return err
	}
	r.Revision = plan.Revision{Template: compiled, Content: r.content, Artifacts: r.inputs.artifacts, Err: fault}
	return nil
}

// hasPlaces reports whether a Bundle's sources yield some folders now. The hub stores no file or line with a folder,
// so that moving a file changes nothing.
func (c *Controller) hasPlaces(owner manifest.Owner, artifacts []v1alpha1.Artifact) bool {
	return !slices.ContainsFunc(artifacts, func(a v1alpha1.Artifact) bool {
		_, isAtHand := c.sources.Built(owner, a.Digest)
		return a.Kind == v1alpha1.ArtifactFolder && !isAtHand
	})
}

func (c *Controller) addPlaces(owner manifest.Owner, artifacts []template.Artifact) {
	for i := range artifacts {
		if built, isAtHand := c.sources.Built(owner, artifacts[i].Digest); isAtHand {
			artifacts[i].Places = built.Places()
		}
	}
}

// renderGeneric gives a template what its generators yield for no member in particular. Replica rules divide that.
func (c *Controller) renderGeneric(s *snapshot, r *compiledRevision, compiled *template.Template) error {
	tasks, err := compiled.Tasks(s.meter, nil)
	if err != nil {
		return plan.RenderFailed(err)
	}
	owner := plan.OwnerOf(s.bundle)
	render := release.Generic(c.Charts, sandbox.Turn{Owner: owner, Routine: c.cache.atRest(owner)})
	rendered := r.generic.Poll(c.jobs, owner, func(ctx context.Context) ([]template.Output, error) {
		return template.RunTasks(ctx, tasks, render)
	})
	if rendered == nil {
		return &plan.Wait{For: "its charts to be rendered"}
	}
	if rendered.Err != nil {
		return plan.RenderFailed(rendered.Err)
	}
	if err := compiled.SetGeneric(s.meter, rendered.Result); err != nil {
		return plan.RenderFailed(err)
	}
	return nil
}
