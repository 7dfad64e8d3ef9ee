package template

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Input is what a Template is made of.
type Input struct {
	Marks   manifest.Marks
	Content *v1alpha1.Content
	// Host are the live objects of fromHost that all members get, not yet cleaned. Compile consumes them.
	Host   []manifest.Manifest
	Ignore []v1alpha1.IgnoreRule
	// Artifacts are those that the revision lists.
	Artifacts []Artifact
	// Texts has, for each chart of the content, the text of each entry of its valuesFrom.
	// That of an entry which varies by member is not read.
	Texts [][]string
	// Revision tells the revision from all others, so that two with equal content have different digests.
	Revision string
	Meter    *budget.Meter

	// without names the folders to leave out, and narrowed is true if one member gets all the others.
	without  []string
	narrowed bool
}

// Error says which object cannot be rendered. It never holds a Secret's values.
type Error struct {
	ID  manifest.ID
	Err error
}

// Error names the object and the cause.
func (e *Error) Error() string { return e.ID.String() + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Template is a revision, prepared for rendering. It is safe for concurrent
// use. Every Bundle keeps one in memory, so it holds bytes and no decoded object.
type Template struct {
	digest Digest
	marks  manifest.Marks
	// objects are as a member gets them if nothing touches them. The listed ones come first,
	// then those that charts rendered, then those of the host, and last the hooks.
	objects []*manifest.Object
	// listed counts the first two sorts, and regular the first three.
	listed, regular int
	// recipes has an entry, by index, for each object that an override or a variable can change.
	recipes map[int]*recipe
	// autoscalers are by the index of the workload that they scale.
	autoscalers map[int]int
	// scaledBy has the index of the autoscaler for each workload that one names, even if that is not among the objects.
	scaledBy map[manifest.ID]int
	// alsoFrom is set in a generic template. It has the further charts that render an object.
	alsoFrom map[manifest.ID][]string
	// scalePaths has the kinds that the Bundle's CRDs define, with nil for those that do not scale.
	scalePaths map[schema.GroupKind]manifest.Pointer
	// overrides are those that have a patch.
	overrides []override
	omissions Omissions
	images    images
	// unusedImages is what UnusedImages returns.
	unusedImages []string
	// ignoreRules are those of drift.ignore.
	ignoreRules []v1alpha1.IgnoreRule
	// ignores has, by index, the paths that drift.ignore gives an object.
	ignores map[int][]manifest.Ignored
	// matches counts the pairs of an object and an override that targets it.
	matches  int
	kinds    []schema.GroupKind
	health   *health.Checks
	expiring int
	// delivered is what Delivered returns.
	delivered int
	variants  *variants
	// restarts is spec.restartOnChange, and needsRecord whether members keep a record of the revision.
	restarts, needsRecord bool
	// generators is nil unless the revision has some whose outputs are yet to be given to With.
	generators *generators
	// shared and own are nil unless the template is that of some members only.
	// It is then shared, with own laid over it.
	shared *Template
	own    *Own
	// folders is nil unless some folders choose their members. A template for such members is laid over one that has
	// only their folders, and revision is then the one that has all.
	folders  *folderChoices
	revision *Template
}

// recipe is how to make one object for a member.
type recipe struct {
	// source is the clean manifest.
	source []byte
	// substitute is true if source has expressions or escapes.
	substitute  bool
	expressions []string
	// overrides are indexes into Template.overrides.
	overrides []int
}

// Compile does all the work that is the same for every member.
func Compile(in Input) (*Template, error) {
	manifests, onlyIn, err := parseWithFolders(in)
	if err != nil {
		return nil, err
	}
	if err := compileImages(&in).checkResolved(); err != nil {
		return nil, err
	}
	if !Generates(in.Content) && !in.narrowed {
		if err := checkImagesUsed(in, manifests); err != nil {
			return nil, err
		}
	}
	// These three read the host objects, which compile consumes.
	digest, err := digestOf(&in)
	if err != nil {
		return nil, err
	}
	generators, err := compileGenerators(in)
	if err != nil {
		return nil, err
	}
	folders, err := compileFolderChoices(in, onlyIn)
	if err != nil {
		return nil, err
	}
	t, err := compile(in, manifests, nil)
	if err != nil {
		return nil, err
	}
	t.digest = digest
	t.generators = generators
	t.folders = folders
	return t, nil
}

func parse(in Input) ([]manifest.Manifest, error) {
	manifests, _, err := parseWithFolders(in)
	return manifests, err
}

// parseWithFolders returns the objects of resources and of the folders. onlyIn is as addFolders returns it.
func parseWithFolders(in Input) (_ []manifest.Manifest, onlyIn map[manifest.ID][]string, _ error) {
	weight := manifest.WeighContent(in.Content)
	if weight > manifest.MaxWeight {
		return nil, nil, fmt.Errorf("spec.resources: %w", ErrTooHeavy)
	}
	if in.builtBytes() > maxBuiltBytes {
		return nil, nil, errTooMuchBuilt
	}
	for _, a := range in.Artifacts {
		if !slices.Contains(in.without, a.Name) || a.Kind != v1alpha1.ArtifactFolder {
			weight += manifest.Weigh(a.Data)
		}
	}
	if weight > manifest.MaxWeight {
		return nil, nil, fmt.Errorf("what the Bundle takes from its sources %w", ErrTooHeavy)
	}
	if err := in.Meter.Charge(weight); err != nil {
		return nil, nil, err
	}
	namespace := cmp.Or(in.Marks.Owner.Namespace, in.Content.DefaultNamespace)
	manifests, errs := manifest.Parse(in.Content.Resources, namespace, field.NewPath("spec", "resources"))
	if len(errs) > 0 {
		return nil, nil, errs.ToAggregate()
	}
	return addFolders(in, manifests)
}

// CompileParsed compiles resources that have been parsed already, to find their faults. It consumes the manifests.
// The template has neither generators nor a digest, and so cannot be delivered.
func CompileParsed(in Input, manifests []manifest.Manifest) (*Template, error) {
	return compile(in, manifests, nil)
}

func compile(in Input, manifests, hooks []manifest.Manifest) (*Template, error) {
	t := &Template{marks: in.Marks, listed: len(manifests), restarts: in.Content.RestartOnChange, variants: &variants{}}
	t.images = compileImages(&in)
	t.needsRecord = t.restarts || len(in.Content.Charts) > 0
	manifests, err := addHostObjects(manifests, in.Host)
	if err != nil {
		return nil, err
	}
	t.regular = len(manifests)
	manifests = append(manifests, hooks...)
	t.health, err = health.Compile(in.Meter, in.Content.Health)
	if err != nil {
		return nil, err
	}
	if err := in.Meter.Charge(matchWork * len(manifests) * (len(in.Ignore) + len(in.Content.Overrides))); err != nil {
		return nil, err
	}
	if err := CheckMatches(manifests, in.Content.Overrides, in.Ignore, field.NewPath("spec")); err != nil {
		return nil, err
	}
	t.ignoreRules = in.Ignore
	t.ignores, err = compileIgnores(in.Ignore, manifests)
	if err != nil {
		return nil, err
	}
	expressions := expressionSet{meter: in.Meter}
	t.overrides, err = compileOverrides(in.Content, &expressions)
	if err != nil {
		return nil, err
	}
	t.omissions, err = CompileOmissions(in.Content.Overrides)
	if err != nil {
		return nil, err
	}
	t.findScaling(manifests[:t.regular])
	t.objects = make([]*manifest.Object, len(manifests))
	for i, m := range manifests {
		if err := t.add(i, m, in.Content.Substitute && i < t.listed && m.Origin == nil, &expressions); err != nil {
			return nil, &Error{ID: m.ID, Err: err}
		}
	}
	for _, reference := range in.Content.FromHost {
		// The objects of some references come only with For, and the inventory must have their kinds by then.
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		if ReferenceVaries(reference, t.omissions) && !slices.Contains(t.kinds, kind) {
			t.kinds = append(t.kinds, kind)
		}
	}
	slices.SortFunc(t.kinds, func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return t, nil
}

var errTooManyWithHost = fmt.Errorf(
	"with those from the host, the Bundle has more than %d objects", manifest.MaxObjects)

func addHostObjects(listed, host []manifest.Manifest) ([]manifest.Manifest, error) {
	if len(host) == 0 {
		return listed, nil
	}
	byID := func(m manifest.Manifest, id manifest.ID) int { return m.ID.Compare(id) }
	slices.SortStableFunc(host, func(a, b manifest.Manifest) int { return byID(a, b.ID) })
	host = slices.CompactFunc(host, func(a, b manifest.Manifest) bool { return a.ID == b.ID })
	for _, m := range listed {
		if _, found := slices.BinarySearchFunc(host, m.ID, byID); found {
			twice := errors.New("it is both listed in resources, or rendered by a chart, and taken from the host")
			return nil, &Error{ID: m.ID, Err: twice}
		}
	}
	if len(listed)+len(host) > manifest.MaxObjects {
		return nil, errTooManyWithHost
	}
	return append(listed, host...), nil
}

func (t *Template) add(i int, m manifest.Manifest, substitute bool, expressions *expressionSet) error {
	if err := expressions.meter.Charge(objectBytes); err != nil {
		return err
	}
	kind := m.ID.GroupKind()
	manifest.Clean(kind, m.Content)
	var (
		r   recipe
		err error
	)
	if substitute {
		r.expressions, r.substitute, err = expressions.scan(m.Content, kind == manifest.Secret)
		if err != nil {
			return err
		}
	}
	for n := range t.overrides {
		if m.ID.Matches(t.overrides[n].target) {
			r.overrides = append(r.overrides, n)
		}
	}
	t.matches += len(r.overrides)
	if r.substitute || len(r.overrides) > 0 {
		r.source, err = json.Marshal(m.Content)
		if err != nil {
			return fmt.Errorf("encoding: %w", err)
		}
		if t.recipes == nil {
			t.recipes = map[int]*recipe{}
		}
		t.recipes[i] = &r
	}
	if err := t.images.set(expressions.meter, m); err != nil {
		return err
	}
	t.objects[i], err = manifest.Seal(m, t.marks, t.ignored(i, m.Origin, t.scalingOf(i, m.ID, nil, nil)))
	if err != nil {
		return err
	}
	t.delivered += t.countsAs(i)
	if !slices.Contains(t.kinds, kind) {
		t.kinds = append(t.kinds, kind)
	}
	// An override may give a Job its TTL, or have it run once.
	mayExpire, mayRunOnce := t.objects[i].Expires, t.objects[i].Once
	for _, n := range r.overrides {
		mayExpire = mayExpire || kind == manifest.Job && t.overrides[n].setsTTL
		mayRunOnce = mayRunOnce || t.overrides[n].setsRun
	}
	if mayExpire {
		t.expiring++
		// The ledger in the member's record says that such a Job has run.
		t.needsRecord = true
	}
	if kind == manifest.Job && mayRunOnce {
		t.needsRecord = true
	}
	return nil
}

// source returns a fresh copy of an object, before anything that depends on the member.
func (t *Template) source(i int) (map[string]any, error) {
	if r := t.recipes[i]; r != nil {
		return manifest.Decode(r.source)
	}
	content := t.objects[i].Content()
	delete(manifest.Map(content, "metadata", "annotations"), v1alpha1.AnnotationHash)
	return content, nil
}

// Kinds returns the kinds of all objects, sorted. The caller must not change them.
func (t *Template) Kinds() []schema.GroupKind { return t.kinds }

// Lists reports whether one of the objects has this identity in a member.
func (t *Template) Lists(id manifest.ID) bool {
	isIt := func(o *manifest.Object) bool {
		return o.ID.Becomes(id) && (t.own == nil || !t.own.LeftOut.Has(o.ID))
	}
	isOwn := func(o *HostObject) bool { return o.ID().Becomes(id) }
	return slices.ContainsFunc(t.objects, isIt) || slices.ContainsFunc(t.own.hostObjects(), isOwn)
}

// Health returns the revision's health checks.
func (t *Template) Health() *health.Checks { return t.health }

// Expiring returns the number of Jobs that remove themselves when they have finished.
func (t *Template) Expiring() int { return t.expiring }

// Marks returns those that the template gives its objects.
func (t *Template) Marks() manifest.Marks { return t.marks }

// Restarts reports whether the revision has restartOnChange.
func (t *Template) Restarts() bool { return t.restarts }

// NeedsRecord reports whether members keep a record of the Bundle for the sake of this revision.
func (t *Template) NeedsRecord() bool { return t.needsRecord }
