package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func inWave(wave int, manifest string) string {
	return withMetadata(manifest, fmt.Sprintf(`annotations: {flotilla.dev/wave: "%d"},`, wave))
}

// aMigration is a Job of wave -1 that runs once. It has more fields in its spec if some are given, each followed by a comma.
func aMigration(image, fields string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {flotilla.dev/wave: "-1", flotilla.dev/run: Once}},
  spec: {%s backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: %q}]}}}}`, fields, image)
}

func TestAWaveIsWrittenOnceTheOneBeforeRunsAndRemovedFirst(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(image, value string) string {
		return specOf(onOne, inWave(1, aConfigMap("last", value)), aDeployment("web", image, ""), inWave(-1, aConfigMap("first", value)))
	}
	seen := watchHistory(t, namespace, configMaps, deployments)
	deliver(t, namespace, "app", spec("web:1", "1"))
	seen.await(t, "+first +web +last")

	shared.applyBundle(t, namespace, "app", spec(fleet.BadImage, "2"))
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if entry := status.Clusters[0]; entry.Reason != v1alpha1.ReasonWaitingForWave || !strings.Contains(entry.Message, "web, of wave 0") || !strings.Contains(entry.Message, "ImagePullBackOff") {
			return fmt.Errorf("it does not say what it waits for: %+v", entry)
		}
		return nil
	})
	inOne(t, configMaps, namespace, "last").expect("data.value", 1)

	// What a wave has had is repaired even while an earlier one is down.
	shared.applyBundle(t, namespace, "app", spec(fleet.BadImage, "1"))
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	inOne(t, configMaps, namespace, "last").delete()
	inOne(t, configMaps, namespace, "last").await("data.value", 1)

	shared.deleteBundle(t, namespace, "app")
	seen.awaitEnd(t, "+last ~first ~first -last +last -last -web -first")
}

func TestAJobRunsOnceForEachManifest(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const ttl = "ttlSecondsAfterFinished: 0,"
	job, settings, seen := inOne(t, jobsResource, namespace, "migrate"), inOne(t, configMaps, namespace, "settings"), watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", specOf(onOne, aMigration("migrate:1", ttl), aConfigMap("settings", "1")))
	seen.await(t, "+migrate -migrate")

	// One that fails holds the next wave, keeps its pods in spite of its TTL, and runs again once it is deleted.
	shared.applyBundle(t, namespace, "app", specOf(onOne, aMigration(fleet.FailingImage, ttl), aConfigMap("settings", "2")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonWaveFailed).Message, "migrate, of wave -1", "the Job failed")
	settings.expect("data.value", 1)
	kubectl(t, job.cluster, "delete", "job/migrate", "-n", namespace)
	seen.await(t, "+migrate -migrate +migrate -migrate +migrate")

	// A rollback does not run the first manifest again, and a third replaces what is there.
	newShell(t, shared.Kubeconfig).run(t, "flotilla rollback app --wait -n "+namespace)
	job.awaitGone()
	deliver(t, namespace, "app", specOf(onOne, aMigration("migrate:3", ""), aConfigMap("settings", "3")))
	deliver(t, namespace, "app", specOf(onOne, aMigration("migrate:4", ""), aConfigMap("settings", "4")))
	deliver(t, namespace, "app", specOf(onOne, aMigration("migrate:3", ""), aConfigMap("settings", "3")))
	seen.await(t, "+migrate -migrate +migrate -migrate +migrate -migrate +migrate -migrate +migrate -migrate")

	shared.deleteBundle(t, namespace, "app")
	if left := recordsOf(t, job.cluster, namespace); len(left) > 0 {
		t.Errorf("the record %s is left", left)
	}
}

func TestTheRecordStaysWhileAClaimIsLeftBehind(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	spec := specOf(onOne+"health: [{kind: PersistentVolumeClaim, healthy: 'true'}]", aMigration("migrate:1", ""),
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	seen := watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", spec)
	shared.deleteBundle(t, namespace, "app")
	deliver(t, namespace, "app", spec)
	shared.deleteBundle(t, namespace, "app")
	seen.await(t, "+migrate -migrate")

	// With its data gone, the Bundle starts afresh.
	kubectl(t, member, "patch", "pvc/data", "-n", namespace, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	kubectl(t, member, "delete", "pvc/data", "-n", namespace)
	deliver(t, namespace, "app", spec)
	seen.await(t, "+migrate -migrate +migrate")
}

func TestARecordThatCannotBeReadIsNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	seen := watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", specOf(onOne, aMigration("migrate:1", "ttlSecondsAfterFinished: 0,")))
	seen.await(t, "+migrate -migrate")

	heal := member.Proxy.Inject(fleet.Fault{Code: http.StatusInternalServerError, Match: func(r fleet.Request) bool { return strings.Contains(r.Path, "bundle."+namespace) }})
	shared.applyBundle(t, namespace, "app", specOf(onOne, aMigration("migrate:1", "ttlSecondsAfterFinished: 0,"), aConfigMap("settings", "1")))
	waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonRecordUnavailable)
	inOne(t, secretsResource, "flotilla-system", recordsOf(t, member, namespace)[0]).edit("data: {record.json.gz: AAAA}")
	heal()
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRecordUnavailable).Message, "damaged", "flotilla-system/bundle."+namespace)
	seen.await(t, "+migrate -migrate")
	must(t, shared.mergePatch(t.Context(), namespace, "app", `{"spec":{"deletionPolicy":"Orphan"}}`))
	shared.deleteBundle(t, namespace, "app")
}

func TestPodsAreRolledWhenTheirConfigurationChanges(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	setSecret := func(value string) {
		kubectlApply(t, shared.Host, "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "+value+"}}", "-n", namespace)
	}
	reader := strings.Replace(aDeployment("reader", "web:1", ""), "name: app,", "name: app, envFrom: [{configMapRef: {name: used}}, {secretRef: {name: login}}],", 1)
	spec := func(used, unused string) string {
		return specOf(everywhere+"restartOnChange: true\nfromHost: [{apiVersion: v1, kind: Secret, name: login}]",
			reader, aDeployment("bystander", "web:1", ""), aConfigMap("used", used), aConfigMap("unused", unused))
	}
	setSecret("one")
	deliver(t, namespace, "app", spec("1", "1"))
	deliver(t, namespace, "app", spec("1", "2"))
	rolled := inOne(t, deployments, namespace, "reader")
	rolled.expect("metadata.generation", 1)
	deliver(t, namespace, "app", spec("2", "2"))
	rolled.expect("metadata.generation", 2)
	setSecret("two")
	rolled.await("metadata.generation", 3)
	inOne(t, deployments, namespace, "bystander").expect("metadata.generation", 1)

	mark := func(o object) string {
		text, _, _ := unstructured.NestedString(o.await("metadata.generation", 3).Object, "spec", "template", "metadata", "annotations", v1alpha1.AnnotationConfig)
		return text
	}
	if here, there := mark(rolled), mark(rolled.in(shared.Member("eu-2"))); here == there {
		t.Errorf("two members have the mark %q, so it follows from the data alone, and a guess can be tested against it", here)
	}
}

func TestAnOrderThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	for _, c := range []struct{ want, spec string }{
		{"whole number", specOf(onOne, withMetadata(aConfigMap("a", ""), "annotations: {flotilla.dev/wave: early},"))},
		{"only for Jobs", specOf(onOne, withMetadata(aConfigMap("a", ""), "annotations: {flotilla.dev/run: Once},"))},
		{"needs Namespace " + name, specOf(onOne+"defaultNamespace: "+name, inWave(-1, aConfigMap("a", "")), "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")},
	} {
		apiRefused(t, shared.tryBundle(t.Context(), "", name, c.spec), http.StatusUnprocessableEntity, "spec.resources[0].metadata.annotations", c.want)
	}
	warnings := &apiWarnings{}
	hook := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","annotations":{"helm.sh/hook":"pre-install"}}}`
	_, err := warnings.client().Bundles(shared.namespace(t)).Create(t.Context(), apiBundle("app", apiSpec(hook)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if must(t, err); !warnings.has(v1alpha1.AnnotationWave) {
		t.Error("a hook among the resources gets no warning that points to waves")
	}
}

func TestAnOrphanedBundleStartsAfreshOnceAllThatItLeftIsGone(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := specOf(onOne+"deletionPolicy: Orphan\nadoption: Always", aMigration("migrate:1", "ttlSecondsAfterFinished: 0,"), aConfigMap("data", ""))
	seen := watchHistory(t, namespace, jobsResource)
	for range 2 {
		deliver(t, namespace, "app", spec)
		seen.await(t, "+migrate -migrate")
		shared.deleteBundle(t, namespace, "app")
	}
	inOne(t, configMaps, namespace, "data").delete()
	deliver(t, namespace, "app", spec)
	seen.await(t, "+migrate -migrate +migrate -migrate")
}

func TestAJobOfAnotherManifestIsReplacedOnlyIfItMayBeAdopted(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	seen := watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", specOf(onOne+"deletionPolicy: Orphan", aMigration("migrate:1", "")))
	shared.deleteBundle(t, namespace, "app")
	shared.applyBundle(t, namespace, "other", specOf(onOne, aMigration("migrate:2", "")))
	waitReason(t, namespace, "other", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists)
	deliver(t, namespace, "other", specOf(onOne+"adoption: Always", aMigration("migrate:2", "")))
	seen.awaitEnd(t, "-migrate +migrate")
}

func TestAJobThatSucceedsWhileItIsOrphanedDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	first := specOf(onOne+"deletionPolicy: Orphan\nadoption: Always", aMigration("migrate:1", "suspend: true,"))
	job, seen := inOne(t, jobsResource, namespace, "migrate"), watchHistory(t, namespace, jobsResource)
	shared.applyBundle(t, namespace, "app", first)
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	shared.deleteBundle(t, namespace, "app")
	job.edit("spec: {suspend: false}")
	kubectl(t, job.cluster, "wait", "job/migrate", "-n", namespace, "--for=condition=Complete", "--timeout=90s")

	deliver(t, namespace, "app", specOf(onOne+"adoption: Always", aMigration("migrate:2", "")))
	deliver(t, namespace, "app", first)
	seen.awaitEnd(t, "-migrate +migrate -migrate")
}
