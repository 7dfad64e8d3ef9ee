package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// argoSyncOptions have Argo CD apply only what differs, and check no manifest against a schema first.
// With server-side apply, it takes less CPU than without, and half the memory.
const argoSyncOptions = "ApplyOutOfSyncOnly=true,ServerSideApply=true,Validate=false"

// fastArgoOptions lifts Argo CD's limits above what the row needs, and turns off work that delivers nothing.
func (b *bench) fastArgoOptions(repository *servedRepository) fleet.ArgoOptions {
	var kinds []string
	for _, kind := range partKinds {
		kinds = append(kinds, kind.kind)
	}
	return fleet.ArgoOptions{
		Members:          b.fleet.Members,
		Repository:       repository.URL,
		RepositorySecret: repository.server.Secret(),
		Inclusions:       fmt.Sprintf(`[{apiGroups: ["*"], clusters: ["*"], kinds: [%s]}]`, strings.Join(kinds, ", ")),
		Env: []string{
			"ARGOCD_K8S_CLIENT_QPS=1000", "ARGOCD_K8S_CLIENT_BURST=2000", "ARGOCD_SYNC_WAVE_DELAY=0",
		},
		ControllerArgs: []string{
			"--status-processors=50", "--operation-processors=25",
			"--repo-server-plaintext", "--redis-compress=none", "--enable-k8s-event=none", "--loglevel=warn",
		},
		RepoServerArgs: []string{"--disable-tls", "--redis-compress=none", "--loglevel=warn"},
	}
}

// argoTool delivers with an Application for each application and member.
type argoTool struct {
	*bench
	argo *fleet.ArgoCD
}

func (argoTool) name() string { return "argocd" }

func (a argoTool) pids() []int { return a.argo.PIDs() }

func (a argoTool) client() dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}
	return a.fleet.Host.Dynamic.Resource(resource).Namespace(fleet.ArgoNamespace)
}

func (a argoTool) follow(ctx context.Context, namespace, url, folder string) error {
	for _, member := range a.fleet.Members {
		application := &unstructured.Unstructured{Object: fields{
			"apiVersion": "argoproj.io/v1alpha1",
			"kind":       "Application",
			"metadata":   fields{"name": folder + "-" + member.Name},
			"spec": fields{
				"project":     "default",
				"source":      fields{"repoURL": url, "path": folder, "targetRevision": "refs/heads/main"},
				"destination": fields{"name": member.Name, "namespace": namespace},
				"syncPolicy": fields{
					"automated":   fields{"prune": true},
					"syncOptions": strings.Split(a.syncOptions, ","),
				},
			},
		}}
		if _, err := a.client().Create(ctx, application, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// announce annotates each Application, as Argo CD's webhook does after a push.
func (a argoTool) announce(ctx context.Context, _ sources.Files) error {
	patch := []byte(`{"metadata":{"annotations":{"argocd.argoproj.io/refresh":"normal"}}}`)
	members := a.fleet.Members
	return a.each(ctx, a.applications*len(members), func(ctx context.Context, i int) error {
		name := applicationName(i/len(members)) + "-" + members[i%len(members)].Name
		_, err := a.client().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (a argoTool) awaitCommit(ctx context.Context, commit string) error {
	return until(ctx, time.Second, func() (string, error) {
		list, err := a.client().List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		for _, application := range list.Items {
			text := func(path ...string) string {
				value, _, _ := unstructured.NestedString(application.Object, path...)
				return value
			}
			isSynced := text("status", "sync", "revision") == commit && text("status", "sync", "status") == "Synced"
			if !isSynced || text("status", "operationState", "phase") != "Succeeded" {
				return fmt.Sprintf("%s is not synced: %v", application.GetName(), application.Object["status"]), nil
			}
		}
		return "", nil
	})
}

// raceArgoCD starts Argo CD for its turn, and ends it after that.
func (b *bench) raceArgoCD(ctx context.Context, repository *servedRepository) (_ *laps, err error) {
	network, err := fleet.NewNetwork()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, network.Close()) }()
	argo, err := b.fleet.StartArgoCD(ctx, network, b.fastArgoOptions(repository))
	if err != nil {
		return nil, err
	}
	defer argo.Stop()
	result, err := b.race(ctx, argoTool{b, argo}, repository)
	return result, argo.Explain(err)
}
