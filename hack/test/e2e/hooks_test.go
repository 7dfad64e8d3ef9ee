package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestHooksRunInTheOrderOfTheRealHelm(t *testing.T) {
	t.Parallel()
	ours, helms := shared.namespace(t), uniqueName(t)
	byHand(t, shared.Member("eu-1"), helms)
	sh := newShell(t, shared.Kubeconfig).withHelm(t).with("OURS", ours).with("HELMS", helms).with("HELM_KUBECONTEXT", "eu-1").with("HELM_NAMESPACE", helms)
	seen, wanted := watchHistory(t, ours, configMaps, jobsResource), watchHistory(t, helms, configMaps, jobsResource)
	for _, both := range [][3]string{
		{`"$HELM" install app "$CHARTS/hooks"`, `flotilla apply app -n $OURS --clusters eu-1 --chart "$CHARTS/hooks" --wait`, "+regular +both -both"},
		{`"$HELM" upgrade app "$CHARTS/hooks" --set value=two`, `flotilla apply app -n $OURS --chart "$CHARTS/hooks" --set value=two --wait`, "+only-upgrade +both -both"},
		{`"$HELM" rollback app`, `flotilla rollback app -n $OURS --wait`, "+undo ~regular -undo +undo"},
	} {
		sh.run(t, both[0])
		sh.run(t, both[1])
		wanted.awaitEnd(t, both[2])
		seen.await(t, wanted.String())
	}

	// An edit that leaves the chart's input as it is runs no hook.
	sh.run(t, `kubectl patch fb app -n $OURS --type merge -p '{"spec":{"substitute":true}}'`)
	shared.waitReady(t, ours, "app")

	// Helm leaves the hooks that have no policy for their end, and Flotilla leaves nothing.
	sh.run(t, `"$HELM" uninstall app; kubectl delete fb app -n $OURS`)
	wanted.awaitEnd(t, "+after-delete -after-delete")
	seen.await(t, strings.TrimSuffix(wanted.String(), "-after-delete")+"-a-tie -after-delete -b-tie -only-upgrade -undo")
}

func TestAFailedHookHoldsItsChartUntilItIsMended(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	settings, job := inOne(t, configMaps, namespace, "app"), inOne(t, jobsResource, namespace, "migrate")
	deliver(t, namespace, "app", onOne+appChart(t, "migration: migrate, service: true"))
	inOne(t, accountsResource, namespace, "migrate").expectAbsent()

	shared.applyBundle(t, namespace, "app", onOne+appChart(t, "greeting: new, migration: "+fleet.FailingImage))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonHookFailed).Message, "pre-upgrade hook of chart app", "the Job failed", "delete it in the member")
	settings.expect("data.greeting", "hello")
	inOne(t, servicesResource, namespace, "app").get()

	seen := watchHistory(t, namespace, jobsResource)
	shared.applyBundle(t, namespace, "app", onOne+appChart(t, "greeting: new, migrationPolicy: hook-failed, migration: "+fleet.FailingImage))
	seen.await(t, "+migrate -migrate +migrate -migrate")
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if entry := status.Clusters[0]; entry.Reason != v1alpha1.ReasonHookFailed || !strings.Contains(entry.Message, "policy has deleted it") {
			return fmt.Errorf("it does not tell of the failure: %+v", entry)
		}
		return nil
	})
	job.expectAbsent()

	deliver(t, namespace, "app", onOne+appChart(t, "greeting: new, migration: migrate"))
	settings.expect("data.greeting", "new")
	inOne(t, servicesResource, namespace, "app").expectAbsent()
	seen.await(t, "+migrate -migrate +migrate -migrate +migrate")
}

func TestDeleteHooksRunOnlyWhenTheChartGoesForGood(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	seen, chart := watchHistory(t, namespace, jobsResource, deployments), appChart(t, "cleanup: cleanup")
	deliver(t, namespace, "app", onOne+chart)
	deliver(t, namespace, "app", "placement: {clusters: [eu-2], maxWithdrawals: 2}\n"+chart)
	seen.await(t, "+app -app")
	deliver(t, namespace, "app", "placement: {clusters: [eu-1], maxWithdrawals: 2}\n"+chart)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("other", "1")))
	seen.await(t, "+app -app +app +cleanup -app -cleanup")

	deliver(t, namespace, "app", onOne+appChart(t, "cleanup: "+fleet.FailingImage))
	startDeleting(t, namespace, "app")
	expectText(t, shared.waitStalledWith(t, namespace, "app", v1alpha1.ReasonDeletionBlocked), "pre-delete hook of chart app", v1alpha1.AnnotationSkipDeleteHooks+"=true")
	inOne(t, deployments, namespace, "app").get()
	kubectl(t, shared.Host, "annotate", "fb/app", "-n", namespace, v1alpha1.AnnotationSkipDeleteHooks+"=true")
	waitNotFound(t, shared.bundles(namespace), "app")
	inOne(t, jobsResource, namespace, "cleanup").expectAbsent()
	inOne(t, deployments, namespace, "app").expectAbsent()
}

func TestAKillInTheMiddleOfAHookOrAWaveRepeatsAndLeaksNothing(t *testing.T) {
	hooked, waved, member := shared.namespace(t), shared.namespace(t), shared.Member("eu-1")
	hooks, waves := watchHistory(t, hooked, jobsResource, deployments), watchHistory(t, waved, jobsResource, configMaps)
	shared.applyBundle(t, hooked, "app", onOne+appChart(t, "migrationPolicy: hook-succeeded, migration: "+fleet.BadImage))
	shared.applyBundle(t, waved, "app", specOf(onOne, aMigration(fleet.BadImage, "ttlSecondsAfterFinished: 0,"), aConfigMap("settings", "1")))
	waitReason(t, hooked, "app", v1alpha1.StatePending, v1alpha1.ReasonWaitingForHook)
	waitReason(t, waved, "app", v1alpha1.StatePending, v1alpha1.ReasonWaitingForWave)

	// The Jobs are still running after one kill, and succeed unseen during the next.
	isPods := func(r fleet.Request) bool { return r.Path == "/api/v1/namespaces/"+hooked+"/pods" }
	looks := 0
	whileDown(t, func() { looks = len(member.Proxy.Requests(isPods)) })
	waitRequests(t, looks+1, isPods)
	whileDown(t, func() {
		for _, namespace := range []string{hooked, waved} {
			letPodsRun(t, member, namespace, "job-name=migrate")
			kubectl(t, member, "wait", "job/migrate", "-n", namespace, "--for=condition=Complete")
		}
	})
	shared.waitReady(t, hooked, "app")
	shared.waitReady(t, waved, "app")
	hooks.await(t, "+migrate -migrate +app")
	inOne(t, accountsResource, hooked, "migrate").expectAbsent()
	inOne(t, jobsResource, waved, "migrate").awaitGone()
	if got := waves.String(); strings.Count(got, "+migrate") != 1 || !strings.HasPrefix(got, "+migrate") {
		t.Errorf("the member saw %s", got)
	}
}

func TestDeleteHooksSpareAnInstallationThatTheBundleNeverHad(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	byHand(t, shared.Member("eu-1"), namespace, aDeployment("app", "theirs", ""))
	shared.applyBundle(t, namespace, "app", onOne+appChart(t, "cleanup: "+fleet.FailingImage))
	waitReason(t, namespace, "app", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists)
	// The hook would fail, and so block the deletion.
	shared.deleteBundle(t, namespace, "app")
	inOne(t, deployments, namespace, "app").get()
}

func TestDeleteHooksSpareWhatOutlastsTheChart(t *testing.T) {
	t.Parallel()
	// The hook would fail, and so block each deletion.
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: cleanup, annotations: {helm.sh/hook: pre-delete}},
  spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: "` + fleet.FailingImage + `"}]} } } }
---
`
	t.Run("a workload that another Bundle has taken over", func(t *testing.T) {
		t.Parallel()
		namespace := shared.namespace(t)
		deliver(t, namespace, "app", onOne+appChart(t, "cleanup: "+fleet.FailingImage))
		shared.applyBundle(t, namespace, "next", specOf(onOne, aDeployment("app", "next", "")))
		// An object that cannot be applied puts off the chart's removal until the hand-over is done.
		shared.applyBundle(t, namespace, "app", specOf(onOne, "{apiVersion: missing.example.com/v1, kind: Monitor, metadata: {name: a}}"))
		shared.waitReady(t, namespace, "next")
		shared.deleteBundle(t, namespace, "app")
	})
	t.Run("a CronJob that is released", func(t *testing.T) {
		t.Parallel()
		namespace := shared.namespace(t)
		deliver(t, namespace, "app", onOne+chartSpec(t, chartOf(t, hook+`{apiVersion: batch/v1, kind: CronJob,
  metadata: {name: nightly, annotations: {flotilla.dev/prune: "false"}},
  spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]} } } } } }`), ""))
		shared.deleteBundle(t, namespace, "app")
	})
}

func TestAHookIsSweptBesideAnObjectWhoseKindIsMissing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	seen := watchHistory(t, namespace, configMaps)
	hook := withMetadata(aConfigMap("hook", ""), "annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded},")
	shared.applyBundle(t, namespace, "app", specOf(onOne+chartSpec(t, chartOf(t, hook), ""), "{apiVersion: missing.example.com/v1, kind: Monitor, metadata: {name: a}}"))
	seen.await(t, "+hook -hook")
	waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonKindNotServed)
}
