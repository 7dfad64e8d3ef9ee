package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// waitForEarlierHook waits until a Bundle names the Job migrate as what it waits for, and says how to end it.
func waitForEarlierHook(t *testing.T, namespace string) {
	t.Helper()
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		entry := status.Clusters[0]
		advised := strings.Contains(entry.Message, "kubectl delete job migrate -n "+namespace)
		if entry.Reason != v1alpha1.ReasonWaitingForHook || !advised {
			return fmt.Errorf("it does not wait for the hook: %+v", entry)
		}
		return nil
	})
}

func TestAHookThatStillRunsIsAwaited(t *testing.T) {
	t.Parallel()
	const stuck = "migration: " + fleet.BadImage
	begin := func(t *testing.T) (namespace string, seen *history) {
		t.Parallel()
		namespace = shared.namespace(t)
		seen = watchHistory(t, namespace, jobsResource, deployments)
		deliver(t, namespace, "app", onOne+appChart(t, ""))
		shared.applyBundle(t, namespace, "app", onOne+appChart(t, stuck))
		seen.await(t, "+app +migrate")
		return namespace, seen
	}
	finish := func(t *testing.T, namespace string) {
		t.Helper()
		waitForEarlierHook(t, namespace)
		inOne(t, accountsResource, namespace, "migrate").get()
		inOne(t, configMaps, namespace, "app").expect("data.greeting", "hello")
		letPodsRun(t, shared.Member("eu-1"), namespace, "job-name=migrate")
	}
	t.Run("by an edit of another value, which does not run it again", func(t *testing.T) {
		namespace, seen := begin(t)
		shared.applyBundle(t, namespace, "app", onOne+appChart(t, stuck+", greeting: new"))
		finish(t, namespace)
		shared.waitReady(t, namespace, "app")
		inOne(t, configMaps, namespace, "app").expect("data.greeting", "new")
		seen.await(t, "+app +migrate")
	})
	t.Run("by an edit that mends it, until somebody ends it", func(t *testing.T) {
		namespace, seen := begin(t)
		shared.applyBundle(t, namespace, "app", onOne+appChart(t, "migration: mended"))
		waitForEarlierHook(t, namespace)
		seen.await(t, "+app +migrate")
		kubectl(t, shared.Member("eu-1"), "delete", "job", "migrate", "-n", namespace)
		shared.waitReady(t, namespace, "app")
		seen.await(t, "+app +migrate -migrate +migrate")
	})
	t.Run("by a rollback", func(t *testing.T) {
		namespace, seen := begin(t)
		newShell(t, shared.Kubeconfig).run(t, "flotilla rollback app -n "+namespace)
		finish(t, namespace)
		shared.waitReady(t, namespace, "app")
		seen.await(t, "+app +migrate -migrate")
	})
	t.Run("by a chart that is dropped", func(t *testing.T) {
		namespace, seen := begin(t)
		shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("other", "")))
		finish(t, namespace)
		seen.await(t, "+app +migrate -app -migrate")
	})
	t.Run("by a deletion", func(t *testing.T) {
		namespace, _ := begin(t)
		startDeleting(t, namespace, "app")
		finish(t, namespace)
		waitNotFound(t, shared.bundles(namespace), "app")
	})
}

func TestAFailedHookStaysThroughAnAutomaticRollback(t *testing.T) {
	t.Parallel()
	const hook = `{{ with .Values.image }}
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-upgrade,pre-rollback", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  ttlSecondsAfterFinished: 0
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: {{ quote . }} }]}}
{{ end }}
---
# Helm reads a document that begins with a brace as JSON.
`
	folder := chartOf(t, hook+aConfigMap("settings", ""))
	for name, c := range map[string]struct{ good, history string }{
		"the good revision has no hook":  {"", "+migrate"},
		"it has a hook of the same name": {"works", "+migrate +migrate-rollback -migrate-rollback"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := shared.namespace(t)
			spec := func(image string) string {
				return onOne + "rollout: {onFailure: Rollback}\n" + chartSpec(t, folder, fmt.Sprintf("values: {image: %q}", image))
			}
			seen := watchHistory(t, namespace, jobsResource)
			deliver(t, namespace, "app", spec(c.good))
			shared.applyBundle(t, namespace, "app", spec(fleet.FailingImage))
			waitStalledBy(t, namespace, "app", v1alpha1.ReasonRolledBack)
			shared.waitState(t, namespace, "app", "eu-1", v1alpha1.StateReady)
			seen.await(t, c.history)
			inOne(t, jobsResource, namespace, "migrate").expect("spec.ttlSecondsAfterFinished", nil)
			if pods := kubectl(t, shared.Member("eu-1"), "get", "pods", "-n", namespace, "-l", "job-name=migrate", "-o", "name"); pods == "" {
				t.Error("the pod with the log is gone")
			}

			deliver(t, namespace, "app", spec("mended"))
			inOne(t, jobsResource, namespace, "migrate").awaitGone()
		})
	}
}
