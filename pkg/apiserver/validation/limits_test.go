package validation

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// noise returns a manifest with that many characters that compress as badly as base64 does.
func noise(size int) string {
	text := randomText(rand.New(rand.NewPCG(1, 1)), "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/", size)
	return fmt.Sprintf(`{"apiVersion":"v1","data":{"a":%q},"kind":"ConfigMap","metadata":{"name":"a"}}`, text)
}

func randomText(random *rand.Rand, alphabet string, size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

// worstStatus has every member failing under a name that does not compress, and in each four shares
// or else two Job records, which count double because their hashes do not compress either.
func worstStatus(jobs bool) v1alpha1.BundleStatus {
	const (
		nameLetters  = "abcdefghijklmnopqrstuvwxyz0123456789"
		records      = 20000
		messageBytes = 96 << 10
		withMessage  = 50
		jobHashBytes = 6
	)
	random := rand.New(rand.NewPCG(2, 2))
	var workloads [records / MaxMembers]v1alpha1.ObjectReference
	for i := range workloads {
		workloads[i] = v1alpha1.ObjectReference{Group: "apps", Kind: "Deployment", Namespace: randomText(random, nameLetters, 63), Name: randomText(random, nameLetters, 253)}
	}
	var names []string
	for range MaxMembers {
		names = append(names, randomText(random, nameLetters, MaxNameLength))
	}
	slices.Sort(names)
	status := v1alpha1.BundleStatus{
		Inventory:   v1alpha1.Inventory{Clusters: names},
		Rollout:     &v1alpha1.RolloutStatus{Approvals: []v1alpha1.StageApproval{{Skipped: names}}},
		Withdrawals: &v1alpha1.WithdrawalStatus{Approval: &v1alpha1.WithdrawalApproval{Clusters: names}},
	}
	reasons := []string{v1alpha1.ReasonRefused, v1alpha1.ReasonRenderFailed, v1alpha1.ReasonUnhealthy, v1alpha1.ReasonImmutableField}
	for i, name := range names {
		c := v1alpha1.ClusterStatus{
			Name: name, State: v1alpha1.StateFailed, Reason: reasons[random.IntN(len(reasons))], Placement: v1alpha1.PlacementPlaced,
			Revision: 1000 + random.Int64N(3), Stage: "production", ServiceAccountName: "deployer",
			ProgressingSince: &metav1.Time{Time: time.Unix(1_800_000_000+random.Int64N(600), 0)},
		}
		if i < withMessage {
			c.Message = randomText(random, nameLetters+`ABCDEFGHIJKLMNOPQRSTUVWXYZ !"#$%&'()*+,-./:;<=>?@[]^_{|}~`, messageBytes/withMessage)
		}
		for n, workload := range workloads {
			if !jobs {
				c.Replicas = append(c.Replicas, v1alpha1.ReplicaShare{ObjectReference: workload, Replicas: random.Int32N(100), MaxReplicas: new(random.Int32N(1000))})
			} else if n%2 == 0 {
				c.Jobs = append(c.Jobs, v1alpha1.JobRecord{Hash: randomText(random, "0123456789abcdef", hex.EncodedLen(jobHashBytes))})
			}
		}
		status.Clusters = append(status.Clusters, c)
	}
	return status
}

func TestTheLargestSpecWithTheWorstStatusFitsEtcd(t *testing.T) {
	const (
		etcdLimit = 3 << 19
		// reserve is for the key, which a request holds three times, and for an envelope of encryption.
		reserve = 4 << 10
		step    = 1 << 10
	)
	b := bundleWith(t, "shop", "")
	steps := sort.Search(2*MaxStoredBytes/step, func(n int) bool {
		b.Spec.Resources = []runtime.RawExtension{{Raw: []byte(noise(n * step))}}
		return bundleSize(b) != nil
	})
	b.Spec.Resources = []runtime.RawExtension{{Raw: []byte(noise((steps - 1) * step))}}
	if errs, _ := Bundle(nil, b); len(errs) > 0 || steps*step < MaxStoredBytes {
		t.Fatalf("the limit was met at %d bytes, with %v", steps*step, errs)
	}
	if err := Refusal(&b.Spec.Content, specPath); err != nil {
		t.Errorf("the largest spec could not be sent again: %v", err)
	}
	for _, jobs := range []bool{false, true} {
		b.Status = worstStatus(jobs)
		data, err := b.Marshal()
		if err == nil {
			data, err = compression.Pack(data)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("with Jobs %t: %d of %d bytes", jobs, len(data), etcdLimit)
		if len(data) > etcdLimit-reserve {
			t.Errorf("with Jobs %t: %d bytes at rest, but etcd takes %d", jobs, len(data), etcdLimit)
		}
	}
}
