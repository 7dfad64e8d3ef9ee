package chaos

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const branch = "refs/heads/main"

var folders = []string{leftApp, rightApp}

// writeCommit stores a commit in the repository, where no ref leads to it yet.
func (r *run) writeCommit(c *commit) error {
	repository := r.sources.repository
	old := sources.Files{leftApp: sources.Removed, rightApp: sources.Removed, path.Dir(valuesFile): sources.Removed}
	if err := errors.Join(old.Write(repository.Dir), c.files(r.namespace).Write(repository.Dir)); err != nil {
		return err
	}
	if _, err := repository.Git("add", "--all"); err != nil {
		return err
	}
	tree, err := repository.Git("write-tree")
	if err != nil {
		return err
	}
	args := []string{"commit-tree", tree, "-m", fmt.Sprintf("change %d", r.next())}
	if c.parent != nil {
		args = append(args, "-p", c.parent.id)
	}
	if c.id, err = repository.Git(args...); err != nil {
		return err
	}
	r.commits.Store(c.id, c)
	return nil
}

// push points the branch at a commit, which it first writes if that is new.
func (r *run) push(ctx context.Context, c *commit) error {
	if c.id == "" {
		if err := r.writeCommit(c); err != nil {
			return err
		}
	}
	if r.head != nil {
		r.audit.askForPrunes(r.head, c, r.members, r.serial)
	}
	r.note("push %.8s: release=%s flaw=%v %v", c.id, c.release, c.flaw, c.entries)
	r.head = c
	if _, err := r.sources.repository.Git("update-ref", branch, c.id); err != nil {
		return err
	}
	r.branchIsGone = false
	return r.mayRefresh(ctx, leftApp, rightApp, stagingApp)
}

// nextCommit begins a commit on top of the head. Half the time, that mends the head's flaw.
func (r *run) nextCommit() *commit {
	c := r.head.child()
	if r.oneIn(2) {
		c.flaw = flaw{}
	}
	return c
}

// editFiles changes, adds and drops some objects, and may change what the environments take.
func (r *run) editFiles(c *commit) {
	for range 1 + r.rand.IntN(3) {
		movable := c.movable()
		switch {
		case r.oneIn(4) && len(movable) > 2:
			delete(c.entries, pick(r, movable))
		case r.oneIn(3) && len(movable) < maxObjects:
			r.addFile(c, pick(r, folders))
		default:
			c.set(pick(r, c.keys()), newValue("v", r.next()))
		}
	}
	if r.oneIn(3) {
		c.release = newValue("v", r.next())
	}
}

func (r *run) addFile(c *commit, folder string) {
	name := fmt.Sprintf("g%d", r.next())
	c.entries[key{configMap, name}] = entry{folder, name + ".yaml", newValue("v", r.serial)}
}

func (r *run) commitEdit(ctx context.Context) error {
	c := r.nextCommit()
	r.editFiles(c)
	return r.push(ctx, c)
}

// commitFlaw commits something that cannot be used, and looks as if objects were gone.
func (r *run) commitFlaw(ctx context.Context) error {
	c := r.head.child()
	c.flaw = flaw{
		kind:   pick(r, []string{garbled, missing, emptied}),
		folder: pick(r, []string{leftApp, leftApp, rightApp, rightApp, path.Dir(valuesFile)}),
	}
	if err := r.push(ctx, c); err != nil || !slices.Contains(folders, c.flaw.folder) {
		return err
	}
	// The hub polls at most once a second, so without this wait the next commit would often hide this one.
	awaitUpTo(2*time.Second, func() bool {
		stored, err := r.readApp(ctx, r.app(c.flaw.folder))
		return err == nil && meta.IsStatusConditionTrue(stored.Status.Conditions, v1alpha1.ConditionStalled)
	})
	return nil
}

// commitBadRelease commits a value with which staging never runs, so that nobody may promote it.
func (r *run) commitBadRelease(ctx context.Context) error {
	c := r.nextCommit()
	c.release = newValue(badPrefix, r.next())
	return r.push(ctx, c)
}

func (r *run) revertCommit(ctx context.Context) error {
	if r.head.parent == nil {
		return errNoTarget
	}
	r.note("revert %.8s", r.head.id)
	c := r.head.parent.child()
	c.parent = r.head
	return r.push(ctx, c)
}

// moveFile gives a file another path in its folder.
func (r *run) moveFile(ctx context.Context) error {
	c := r.nextCommit()
	k := pick(r, c.keys())
	e := c.entries[k]
	e.file = fmt.Sprintf("d%d/%s.yaml", r.next(), k.name)
	c.entries[k] = e
	return r.push(ctx, c)
}

// moveToOtherFolder moves an object between the two Bundles in one commit.
func (r *run) moveToOtherFolder(ctx context.Context) error {
	c := r.nextCommit()
	k := pick(r, c.movable())
	e := c.entries[k]
	e.folder = map[string]string{leftApp: rightApp, rightApp: leftApp}[e.folder]
	if r.oneIn(2) {
		e.value = newValue("v", r.next())
	}
	c.entries[k] = e
	r.note("move %s to the folder %s", k, e.folder)
	return r.push(ctx, c)
}

// forcePush rewrites the branch, or moves it back. Half the time, the repository then forgets what it has dropped.
func (r *run) forcePush(ctx context.Context) error {
	base := r.head
	for n := 1 + r.rand.IntN(3); n > 0 && base.parent != nil; n-- {
		base = base.parent
	}
	c := r.head.child()
	switch r.rand.IntN(4) {
	case 0:
		r.note("force a push of the same files, with no history")
		c.parent = nil
	case 1:
		r.note("force a push that squashes the last commits")
		c.parent = base
	case 2:
		r.note("force a push of other files, on top of %.8s", base.id)
		c = base.child()
		r.editFiles(c)
	default:
		r.note("force the branch back to %.8s", base.id)
		c = base
		r.rewound = true
	}
	if err := r.push(ctx, c); err != nil || r.oneIn(2) {
		return err
	}
	r.note("prune the repository")
	if _, err := r.sources.repository.Git("reflog", "expire", "--expire=all", "--all"); err != nil {
		return err
	}
	_, err := r.sources.repository.Git("prune")
	return err
}

// deleteBranch leaves the repository without its branch until the next push.
func (r *run) deleteBranch(ctx context.Context) error {
	r.note("delete the branch")
	r.branchIsGone = true
	if _, err := r.sources.repository.Git("update-ref", "-d", branch); err != nil {
		return err
	}
	return r.mayRefresh(ctx, leftApp, rightApp, stagingApp)
}

// mendBranch pushes a commit that all apps can take, unless the head is one.
// It adds one to a branch that has gone back too, because only a person promotes an earlier commit.
func (r *run) mendBranch(ctx context.Context) error {
	isUsable := r.head.flaw == flaw{} && !isBad(r.head.release)
	if isUsable && !r.branchIsGone && !r.rewound {
		return nil
	}
	r.rewound = false
	c := r.head.child()
	c.flaw = flaw{}
	if isBad(c.release) {
		c.release = newValue("v", r.next())
	}
	return r.push(ctx, c)
}

// commitOf returns the commit with an ID, or an empty one. Any goroutine may call it.
func (r *run) commitOf(id string) *commit {
	if c, known := r.commits.Load(id); known {
		return c.(*commit)
	}
	return &commit{}
}
