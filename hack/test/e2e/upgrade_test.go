package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flotilla-dev/flotilla/hack/test/etcddata"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

const firstRelease, secondRelease = "6b55f95", "670c1a0"

// printStored prints all that users have stored, and what the hub has decided.
const printStored = `kubectl get -A "$KINDS" -o jsonpath='{range .items[*]}` +
	`{.kind} {.metadata.name} {.metadata.labels} {.spec} {.content} {.data} {.status.id} {.status.chartPins} ` +
	`{.status.revision} {.status.lastGoodRevision} {.status.rollout.phase} {.status.clusters[*].name} ` +
	`{.status.clusters[*].revision} {.status.clusters[*].replicas} ` +
	`{.status.clusters[*].gate.reason} {.status.clusters[*].gate.revision}{"\n"}{end}' |
	sed -E 's/("flotilla.dev.bundle-uid":)"[^"]*"/\1/'`

// printStates prints how each Bundle is doing.
const printStates = `kubectl get bundles,clusterbundles -A -o jsonpath='{range .items[*]}` +
	`{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.status.clusters[*].state}{"\n"}{end}'`

func TestAHubOfTheFirstReleaseIsUpgradedWithNoMemberWritten(t *testing.T) {
	u := newOldHub(t, firstRelease)
	u.sh.with("KINDS", "memberclusters,bundles,clusterbundles,bundlerevisions,clusterbundlerevisions")
	u.fillWithFirstRelease(t)
	u.test(t)
}

func TestAHubOfTheSecondReleaseIsUpgradedWithNoMemberWritten(t *testing.T) {
	u := newOldHub(t, secondRelease)
	u.sh.with("KINDS", "memberclusters,bundles,clusterbundles,bundlerevisions,clusterbundlerevisions,"+
		"integrations,chartparts")
	u.moveToOldAgent(t, "eu-2")
	u.fillWithSecondRelease(t)
	u.fillWithFirstRelease(t)
	u.closeGate(t, "eu-1")
	u.test(t)
	u.sh.run(t, "flotilla unjoin eu-2")
}

// oldHub is a hub of an earlier release, on its way to this one. In its shell, $OLD is the earlier CLI.
type oldHub struct {
	*hub
	release fleet.Release
	sh      *shell
	// home is the namespace of most Bundles. The names of all others, and of what is cluster-scoped, hold it too.
	home string
	// recorded are the Bundles that have a record in each member.
	recorded []string

	// stored, states and written are as they were before the upgrade.
	stored, states string
	written        map[string]int
}

func newOldHub(t *testing.T, commit string) *oldHub {
	old, err := fleet.BuildRelease(t.Context(), commit)
	if errors.Is(err, fleet.ErrNoHistory) {
		t.Skipf("%v %s", err, commit)
	}
	must(t, err)
	// The build comes first, so that it does not starve the other tests.
	t.Parallel()
	u := &oldHub{hub: newHub(t, fleet.Options{Borrow: shared.Members, Release: old}), release: old}
	u.home = u.namespace(t)
	u.sh = newShell(t, u.Kubeconfig).with("NS", u.home).with("OLD", filepath.Join(old.Bin, "flotilla")).
		with("EXAMPLES", filepath.Join(old.Chart, "../examples"))
	return u
}

func (u *oldHub) test(t *testing.T) {
	u.sh.run(t, "$OLD backup old.backup --credentials")
	u.stored = u.print(t, printStored)
	u.states = u.print(t, printStates)
	u.written = map[string]int{}
	for _, member := range u.Members {
		u.written[member.Name] = len(u.writesTo(member))
		if u.written[member.Name] == 0 {
			t.Fatalf("the test does not see the writes to %s", member.Name)
		}
	}

	// With --reuse-values, Helm puts the old chart's values in the place of the new one's.
	reused := fleet.Release{Chart: t.TempDir()}
	oldValues := readFile(t, filepath.Join(u.release.Chart, "values.yaml"))
	must(t, os.CopyFS(reused.Chart, os.DirFS("../../../artifacts/chart")))
	must(t, os.WriteFile(filepath.Join(reused.Chart, "values.yaml"), []byte(oldValues), 0o600))
	must(t, u.SwitchTo(t.Context(), reused))
	u.expectUnchanged(t, "the upgrade")
	u.expectKeys(t)

	must(t, u.LoseData(t.Context()))
	must(t, u.SwitchTo(t.Context(), fleet.Release{}, "--settle-time=100ms"))
	u.sh.run(t, "flotilla restore old.backup; flotilla resume --restored")
	u.expectUnchanged(t, "restoring the old backup")

	u.gateMember(t, "eu-1", "null")
	u.useOldCLI(t)
}

// print returns what a script prints, which is too long for the test's log.
func (u *oldHub) print(t *testing.T, script string) string {
	t.Helper()
	out, err := u.sh.try(t.Context(), 0, script)
	must(t, err)
	return out
}

// writesTo returns those to delivered objects. A record is none, and may be migrated.
func (u *oldHub) writesTo(member *fleet.Cluster) []fleet.Request {
	return member.Proxy.Requests(func(r fleet.Request) bool {
		isToRecord := strings.Contains(r.Path, "/namespaces/"+fleet.Namespace+"/")
		return r.IsWrite() && strings.Contains(r.Path, u.home) && !isToRecord
	})
}

func (u *oldHub) expectUnchanged(t *testing.T, after string) {
	t.Helper()
	const leastKinds = 7
	u.waitResynchronised(t, strings.Count(u.states, "\n"), leastKinds*len(u.Members))
	// Only this release notes a record in status, once it has rendered the Bundle and compared it with the member.
	for _, name := range u.recorded {
		u.sh.until(t, "kubectl get -n $NS "+name+" -o jsonpath='{.status.clusters[*].record.id}' | wc -w", "3")
	}
	eventually(t, func() error {
		if diff := cmp.Diff(u.states, u.print(t, printStates)); diff != "" {
			return fmt.Errorf("after %s, the states differ (-before +now):\n%s", after, diff)
		}
		return nil
	})
	if diff := cmp.Diff(u.stored, u.print(t, printStored)); diff != "" {
		t.Errorf("after %s, the hub differs (-before +now):\n%s", after, diff)
	}
	for _, member := range u.Members {
		if since := u.writesTo(member)[u.written[member.Name]:]; len(since) > 0 {
			t.Errorf("after %s, %s was written: %v", after, member.Name, since)
		}
	}
}

// expectKeys stops the server, and checks the keys that it has beside those of objects. Later releases look for them.
func (u *oldHub) expectKeys(t *testing.T) {
	must(t, etcddata.Edit(t.Context(), u.Server, func(data etcddata.Data) error {
		all, err := data.Get(t.Context(), "/registry/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		var others []string
		for _, stored := range all.Kvs {
			if key := string(stored.Key); !strings.HasPrefix(key, "/registry/federation.flotilla.dev/") {
				others = append(others, key)
			}
		}
		want := []string{"/registry/high-water-mark", "/registry/notifications/tracked", "/registry/storage-version"}
		if !slices.Equal(others, want) {
			return fmt.Errorf("etcd has the keys %q, want %q", others, want)
		}
		return nil
	}))
}

func (u *oldHub) useOldCLI(t *testing.T) {
	sh := u.sh
	sh.run(t, "$OLD status; $OLD status app -n $NS; $OLD history app -n $NS", "Ready")
	sh.exits(t, 1, "$OLD diff app -n $NS -f one.yaml", "web:1")
	sh.run(t, `$OLD apply app -n $NS -f one.yaml --wait; $OLD rollback app -n $NS
		$OLD suspend app -n $NS; $OLD resume app -n $NS; $OLD approve staged -n $NS`)
	u.waitReady(t, u.home, "staged")
	u.waitReady(t, u.home, "app")
	sh.run(t, "kubectl --context us-1 -n $NS get deployment web -o wide", "web:2")
	sh.run(t, `$OLD backup again.backup; $OLD resume suspended -n $NS
		kubectl delete bundles,clusterbundles --all -A --timeout 90s; $OLD unjoin us-1`)
}
