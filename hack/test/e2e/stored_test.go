package e2e

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-dev/flotilla/hack/test/etcddata"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/storage/store"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// TestStoredDataIsNotTrustedBlindly has a hub of its own. Each part leaves the Bundle that the next one needs.
func TestStoredDataIsNotTrustedBlindly(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members[:2]})
	s := &storedHub{hub: h, ns: h.namespace(t)}
	s.sh = newShell(t, h.Kubeconfig).with("NS", s.ns)
	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"an old backup deletes nothing unasked and keeps the newer password", s.oldBackup},
		{"data whose counter the host lacks is an older copy", s.lostCounter},
		{"a new key replaces the old one everywhere and a wrong one is refused", s.keys},
		{"data of a later release is refused", s.laterRelease},
	} {
		if !t.Run(part.name, part.run) {
			return
		}
	}
}

type storedHub struct {
	*hub
	sh *shell
	ns string
}

func (s *storedHub) oldBackup(t *testing.T) {
	const database = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0,
  selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}}}`
	statefulSets := appsv1.SchemeGroupVersion.WithResource("statefulsets")
	first, second := s.Members[0], s.Members[1]
	chart := func(reseed string) string {
		return chartSpec(t, chartFolder(t, "app"), "values: {replicas: 0}, reseed: "+reseed)
	}
	s.applyBundle(t, s.ns, "app", onOne+chart("january"))
	s.waitReady(t, s.ns, "app")
	retired := passwordIn(t, first, s.ns)
	s.sh.run(t, "flotilla backup old.backup --credentials")

	s.applyBundle(t, s.ns, "app", specOf(everywhere+chart("february"), database))
	s.waitReady(t, s.ns, "app")
	password := passwordIn(t, first, s.ns)
	if password == retired {
		t.Fatal("reseed has drawn no new password")
	}

	must(t, errors.Join(s.LoseData(t.Context()), s.Server.Start(t.Context())))
	s.sh.run(t, "flotilla restore old.backup; flotilla resume --restored")
	s.waitStatus(t, s.ns, "app", func(status v1alpha1.BundleStatus) error {
		entries := status.Clusters
		if len(entries) != 2 || entries[0].Reason != v1alpha1.ReasonPrunesHeld || entries[1].Placement != v1alpha1.PlacementHeld {
			return fmt.Errorf("the prune and the withdrawal are not both held: %+v", entries)
		}
		return nil
	})
	s.sh.run(t, "flotilla status app -n $NS", "StatefulSet", "is restored", "--prunes", "--withdrawals "+second.Name)
	s.sh.exits(t, 1, "flotilla diff app -n $NS", "- prune StatefulSet.apps "+s.ns+"/db", "held until approved")
	for _, member := range s.Members {
		inOne(t, statefulSets, s.ns, "db").in(member).expect("metadata.deletionTimestamp", nil)
	}

	s.sh.run(t, "flotilla approve app -n $NS --prunes; flotilla approve app -n $NS --withdrawals "+second.Name)
	for _, member := range s.Members {
		waitGone(t, member, statefulSets, s.ns, "db")
	}
	s.waitCaughtUp(t)
	if passwordIn(t, first, s.ns) != password {
		t.Error("the restore has changed the password")
	}
}

// waitCaughtUp waits until the Bundle is Ready, and a restore no longer holds anything.
func (s *storedHub) waitCaughtUp(t *testing.T) {
	t.Helper()
	s.waitStatus(t, s.ns, "app", func(status v1alpha1.BundleStatus) error {
		if len(status.Clusters) != 1 || status.Clusters[0].MayBeAhead || status.Clusters[0].State != v1alpha1.StateReady {
			return fmt.Errorf("its members are %+v", status.Clusters)
		}
		return nil
	})
}

func (s *storedHub) lostCounter(t *testing.T) {
	must(t, s.Server.Stop())
	older := filepath.Join(s.Dir, "older")
	must(t, os.CopyFS(older, os.DirFS(s.Server.DataDir)))
	must(t, s.Server.Start(t.Context()))
	must(t, s.mergePatch(t.Context(), s.ns, "app", `{"spec":{"resources":[`+apiConfigMap("later", "1")+`]}}`))
	s.waitReady(t, s.ns, "app")
	must(t, s.Server.Stop())

	s.Server.DataDir = older
	s.sh.run(t, "kubectl delete configmap flotilla-hub -n "+fleet.Namespace)
	must(t, s.Server.Start(t.Context()))
	s.sh.until(t, "flotilla status app -n $NS", "is Suspended", "older copy")
	s.sh.run(t, "flotilla resume --restored")
	s.waitStalledWith(t, s.ns, "app", v1alpha1.ReasonPrunesHeld)
	inOne(t, configMaps, s.ns, "later").expect("metadata.name", "later")

	// Listing the object again ends the hold, and from then on prunes need no approval.
	must(t, s.mergePatch(t.Context(), s.ns, "app", `{"spec":{"resources":[`+apiConfigMap("later", "1")+`]}}`))
	s.waitCaughtUp(t)
	must(t, s.mergePatch(t.Context(), s.ns, "app", `{"spec":{"resources":null}}`))
	inOne(t, configMaps, s.ns, "later").awaitGone()
}

// encryptionFlag returns the flag for some keys, each given as NAME=LETTER. Values that are not encrypted can be read too.
func encryptionFlag(t *testing.T, keys ...string) string {
	var entries []string
	for _, key := range keys {
		name, letter, _ := strings.Cut(key, "=")
		secret := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte(letter), 32))
		entries = append(entries, fmt.Sprintf("{name: %s, secret: %q}", name, secret))
	}
	file := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: ["*.federation.flotilla.dev"]
  providers: [{secretbox: {keys: [%s]}}, {identity: {}}]
`, strings.Join(entries, ", ")), 0o600))
	return "--encryption-provider-config=" + file
}

func (s *storedHub) keys(t *testing.T) {
	for i, keys := range [][]string{{"first=a"}, {"second=b", "first=a"}} {
		s.restart(t, encryptionFlag(t, keys...))
		eventually(t, func() error {
			if len(s.logLines(t, "Every stored value is encrypted with the first key")) <= i {
				return errors.New("the log does not say that all is encrypted")
			}
			return nil
		})
	}
	must(t, etcddata.Edit(t.Context(), s.Server, func(data etcddata.Data) error {
		stored, err := data.Get(t.Context(), data.Key("", "", ""), clientv3.WithPrefix())
		must(t, err)
		var keys string
		for _, value := range stored.Kvs {
			keys += string(value.Key) + " "
			if !bytes.HasPrefix(value.Value, []byte("k8s:enc:secretbox:v1:second:")) {
				t.Errorf("%s begins with %.30q", value.Key, value.Value)
			}
		}
		expectText(t, keys, "/bundles/", "/bundlerevisions/", "/memberclusters/")
		return nil
	}))
	s.expectRefusal(t, []string{encryptionFlag(t, "second=x")}, "the key named second", "Put the earlier key back")
	must(t, s.Server.Start(t.Context(), encryptionFlag(t, "second=b")))
	s.sh.run(t, "flotilla history app -n $NS --revision 1", "january")
	if lines := s.logLines(t, "is damaged"); len(lines) > 0 {
		t.Errorf("the log has:\n%s", strings.Join(lines, "\n"))
	}
	s.deleteBundle(t, s.ns, "app")
}

func (s *storedHub) laterRelease(t *testing.T) {
	must(t, etcddata.Edit(t.Context(), s.Server, func(data etcddata.Data) error {
		replaced, err := data.Put(t.Context(), "/registry/storage-version", strconv.Itoa(store.Version+1), clientv3.WithPrevKV())
		must(t, err)
		if replaced.PrevKv == nil || string(replaced.PrevKv.Value) != strconv.Itoa(store.Version) {
			t.Errorf("the server had marked its data with %v", replaced.PrevKv)
		}
		return nil
	}))
	s.expectRefusal(t, nil, "newer than this server", "Run the later release again")

	// The way back is to start on empty storage.
	must(t, errors.Join(s.LoseData(t.Context()), s.Server.Start(t.Context())))
}

func (s *storedHub) expectRefusal(t *testing.T, flags []string, texts ...string) {
	t.Helper()
	err := s.Server.Start(t.Context(), flags...)
	if err == nil {
		t.Fatal("the server has started")
	}
	expectText(t, err.Error(), append(texts, "exit status 1")...)
}
