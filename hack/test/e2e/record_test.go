package e2e

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// recordIn names the record of the only Bundle in a namespace.
func recordIn(t *testing.T, namespace string) object {
	t.Helper()
	return inOne(t, secretsResource, "flotilla-system", recordsOf(t, shared.Member("eu-1"), namespace)[0])
}

// packedRecord returns the content of a record's Secret.
func packedRecord(o object) string {
	data, _ := o.get().Object["data"].(map[string]any)
	packed, _ := data["record.json.gz"].(string)
	return packed
}

func putRecord(o object, packed string) { o.edit("data: {record.json.gz: " + packed + "}") }

func awaitRecord(o object, packed string) {
	o.t.Helper()
	waitField(o.t, o.cluster, o.resource, o.namespace, o.name, packed, "data", "record.json.gz")
}

func anExpiringJob(name, image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: ` + name + `},
  spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: "` + image + `"}]}}}}`
}

func TestARecordThatIsDeletedOrRevertedIsPutBack(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	seen := watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", onOne+appChart(t, "migration: migrate"))
	record := recordIn(t, namespace)
	older := packedRecord(record)
	deliver(t, namespace, "app", onOne+appChart(t, "migration: migrate, greeting: new"))
	latest, password := packedRecord(record), passwordIn(t, record.cluster, namespace)

	record.delete()
	awaitRecord(record, latest)
	expectText(t, waitEvent(t, namespace, "app", "RecordRestored"), "was deleted")
	putRecord(record, older)
	awaitRecord(record, latest)
	record.edit("metadata: {labels: null}")
	eventually(t, func() error {
		if len(recordsOf(t, record.cluster, namespace)) == 0 {
			return errors.New("the record has no label, and so is not watched")
		}
		return nil
	})

	deliver(t, namespace, "app", specOf(onOne+appChart(t, "migration: migrate, greeting: new"), aConfigMap("more", "")))
	seen.await(t, "+migrate -migrate +migrate")
	if passwordIn(t, record.cluster, namespace) != password {
		t.Error("the password has changed")
	}
}

func TestARecordThatIsLostWhileTheHubIsDownRunsNothingAgain(t *testing.T) {
	deleted, reverted, leaving := shared.namespace(t), shared.namespace(t), shared.namespace(t)
	seen, passwords := map[string]*history{}, map[string]string{}
	older := ""
	for _, greeting := range []string{"first", "second"} {
		for _, namespace := range []string{deleted, reverted, leaving} {
			if seen[namespace] == nil {
				seen[namespace] = watchHistory(t, namespace, jobsResource)
			}
			shared.applyBundle(t, namespace, "app", onOne+appChart(t, "migration: migrate, greeting: "+greeting))
		}
		for namespace := range seen {
			shared.waitReady(t, namespace, "app")
			passwords[namespace] = passwordIn(t, shared.Member("eu-1"), namespace)
		}
		if older == "" {
			older = packedRecord(recordIn(t, reverted))
		}
	}
	latest := packedRecord(recordIn(t, reverted))
	whileDown(t, func() {
		recordIn(t, deleted).delete()
		recordIn(t, leaving).delete()
		putRecord(recordIn(t, reverted), older)
	})
	for namespace, loss := range map[string]string{deleted: "was deleted", reverted: "older copy", leaving: "was deleted"} {
		entry := waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRecordLost)
		expectText(t, entry.Message, loss, "flotilla approve app -n "+namespace+" --lost-record")
	}
	sh := newShell(t, shared.Kubeconfig)

	// The right copy ends it, and nothing runs.
	putRecord(recordIn(t, reverted), latest)
	shared.waitReady(t, reverted, "app")
	seen[reverted].await(t, "+migrate -migrate +migrate")

	// An approval goes on as an adoption does: with an upgrade, and with the password that is there.
	seen[deleted].await(t, "+migrate -migrate +migrate")
	sh.run(t, "flotilla approve app --lost-record -n "+deleted)
	shared.waitReady(t, deleted, "app")
	seen[deleted].await(t, "+migrate -migrate +migrate -migrate +migrate")
	for namespace, password := range passwords {
		if passwordIn(t, shared.Member("eu-1"), namespace) != password {
			t.Errorf("the password in %s has changed", namespace)
		}
	}

	startDeleting(t, leaving, "app")
	expectText(t, waitStalledBy(t, leaving, "app", v1alpha1.ReasonDeletionBlocked), "delete hooks", "--lost-record")
	inOne(t, secretsResource, leaving, "app").get()
	sh.run(t, "flotilla approve app --lost-record -n "+leaving)
	waitNotFound(t, shared.bundles(leaving), "app")
	inOne(t, secretsResource, leaving, "app").expectAbsent()
}

func TestAKillJustAfterAJobIsCreatedRunsNothingTwice(t *testing.T) {
	member := shared.Member("eu-1")
	seen := map[string]*history{}
	var heals []func()
	for _, spec := range []string{
		specOf(onOne, anExpiringJob("migrate", "job")),
		specOf(onOne, aMigration("job", "ttlSecondsAfterFinished: 0,")),
		onOne + appChart(t, "migration: job, migrationPolicy: hook-succeeded"),
	} {
		namespace := shared.namespace(t)
		seen[namespace] = watchHistory(t, namespace, jobsResource)
		// The write that creates the Job is the last one that arrives.
		var created atomic.Bool
		heal := member.Proxy.Inject(fleet.Fault{BlackHole: true, Match: func(r fleet.Request) bool {
			return writesFor(namespace)(r) && created.Swap(created.Load() || strings.Contains(r.Path, "/jobs/"))
		}})
		defer heal()
		heals = append(heals, heal)
		shared.applyBundle(t, namespace, "app", spec)
	}
	for namespace := range seen {
		inOne(t, jobsResource, namespace, "migrate").await("status.succeeded", 1)
	}
	whileDown(t, func() {
		for _, heal := range heals {
			heal()
		}
	})
	for namespace, history := range seen {
		shared.waitReady(t, namespace, "app")
		history.await(t, "+migrate -migrate")
	}
}

func TestAJobWithATTLDoesNotRunAgainInARollback(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	seen := watchHistory(t, namespace, jobsResource)
	deliver(t, namespace, "app", specOf(onOne, anExpiringJob("migrate", "migrate:1")))
	seen.await(t, "+migrate -migrate")

	// The second Job is still there, under the same name, when the Bundle goes back.
	lasting := strings.Replace(anExpiringJob("migrate", "migrate:2"), "Finished: 0", "Finished: 3600", 1)
	deliver(t, namespace, "app", specOf(onOne, lasting))
	newShell(t, shared.Kubeconfig).run(t, "flotilla rollback app --wait -n "+namespace)
	inOne(t, jobsResource, namespace, "migrate").awaitGone()
	seen.await(t, "+migrate -migrate +migrate -migrate")
}
