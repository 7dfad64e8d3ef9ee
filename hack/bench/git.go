package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// gitRows are the rows of the benchmark of delivery from Git.
var gitRows = []row{
	{"argocd", (*bench).rowArgoCD},
	{"folders", (*bench).rowFolders},
}

const filesPerFolder = 40

// servedRepository is a repository on a server of its own, which the hub offers to every namespace.
type servedRepository struct {
	*sources.Repository
	server *sources.Server
}

// serveRepository starts one that is named like the row. The caller stops its server.
func (b *bench) serveRepository(ctx context.Context) (*servedRepository, error) {
	dir, err := os.MkdirTemp(b.fleet.Dir, "git-")
	if err != nil {
		return nil, err
	}
	server, err := sources.StartServer(dir)
	if err != nil {
		return nil, err
	}
	named := metav1.ObjectMeta{Name: b.report.row}
	repository, repositoryErr := server.NewRepository(named.Name)
	secret := &corev1.Secret{ObjectMeta: named, Data: server.Secret()}
	_, secretErr := b.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace).Create(ctx, secret, metav1.CreateOptions{})
	_, err = b.api.Integrations().Create(ctx, &v1alpha1.Integration{ObjectMeta: named, Spec: v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationGitRepository, URL: server.URL,
		SecretRef: &v1alpha1.SecretReference{Name: named.Name}, NamespaceSelector: &metav1.LabelSelector{},
	}}, metav1.CreateOptions{})
	if err := errors.Join(repositoryErr, secretErr, err); err != nil {
		server.Stop()
		return nil, err
	}
	return &servedRepository{repository, server}, nil
}

// followFolder creates a Bundle that is named like a folder, and delivers it to the real members.
func (b *bench) followFolder(ctx context.Context, namespace, url, folder string) error {
	bundle := &v1alpha1.Bundle{}
	bundle.Name = folder
	bundle.Labels = map[string]string{batchLabel: b.report.row}
	bundle.Spec.Placement = b.realMembers().placement
	bundle.Spec.Sources = []v1alpha1.BundleSource{{
		Name: "repository", URL: url, Folders: []v1alpha1.SourceFolder{{Name: "manifests", Path: folder}},
	}}
	_, err := b.api.Bundles(namespace).Create(ctx, bundle, metav1.CreateOptions{})
	return err
}

// refresh has the hub look for commits. That serves all Bundles that follow the same ref.
func (b *bench) refresh(ctx context.Context, namespace, name string) error {
	_, err := b.api.Bundles(namespace).Refresh(ctx, name, &v1alpha1.Refresh{}, metav1.CreateOptions{})
	return err
}

// awaitCommit returns once all Bundles of the row are Ready at a commit.
func (b *bench) awaitCommit(ctx context.Context, commit string) error {
	return until(ctx, time.Second, func() (string, error) {
		list, err := b.api.Bundles("").List(ctx, metav1.ListOptions{LabelSelector: batchLabel + "=" + b.report.row})
		if err != nil {
			return "", err
		}
		for _, bundle := range list.Items {
			status := &bundle.Status
			if !ready(bundle.Generation, status) || status.Sources[0].Commit != commit {
				return fmt.Sprintf("%s is not Ready at %s: %v", bundle.Name, commit, status.Conditions), nil
			}
		}
		return "", nil
	})
}

// rowFolders times commits to one folder of a repository that many Bundles follow.
func (b *bench) rowFolders(ctx context.Context) error {
	repository, err := b.serveRepository(ctx)
	if err != nil {
		return err
	}
	defer repository.server.Stop()
	began := time.Now()
	if err := b.followAllFolders(ctx, repository); err != nil {
		return err
	}
	b.report.took(fmt.Sprintf("%d files committed, and their Bundles Ready", b.folders*filesPerFolder), time.Since(began))

	var s series
	var fetches, builds float64
	for i := range b.repeats {
		before, err := b.fleet.Server.Metrics(ctx)
		if err != nil {
			return err
		}
		if err := b.changeOneFolder(ctx, &s, repository, fmt.Sprint("commit-", i)); err != nil {
			return err
		}
		after, err := b.fleet.Server.Metrics(ctx)
		if err != nil {
			return err
		}
		growth := func(metric string) float64 { return after.Sum(metric) - before.Sum(metric) }
		fetches = max(fetches, growth("flotilla_source_fetches_total"))
		builds = max(builds, growth("flotilla_source_builds_total"))
	}
	work := fmt.Sprintf("a commit to one folder of %d, from refresh to applied; the slowest", b.folders)
	b.report.limit(work, slices.Max(s.delivered).Seconds(), 2, "%.2f s")
	b.report.took("median", s.delivered...)
	b.report.limit("its fetches", fetches, 1, "%.0f")
	b.report.limit("its builds", builds, 1, "%.0f")
	b.report.cost("folders: one commit", s.cost())
	return nil
}

func folderName(i int) string { return fmt.Sprint("folder-", i) }

// folderManifest is the one manifest of a folder. With more, filling the members would take most of the row's time.
func folderManifest(folder, batch string) (path, text string) {
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s: %s}}}\n"
	return folder + "/settings.yaml", fmt.Sprintf(configMap, folder, batchLabel, batch)
}

func (b *bench) followAllFolders(ctx context.Context, repository *servedRepository) error {
	files := sources.Files{}
	for i := range b.folders {
		folder := folderName(i)
		path, text := folderManifest(folder, "first")
		files[path] = text
		for n := range filesPerFolder - 1 {
			files[fmt.Sprintf("%s/note-%d.md", folder, n)] = fmt.Sprintln("Note", n, "of", folder)
		}
	}
	commit, err := repository.Commit("Add all folders", files)
	if err != nil {
		return err
	}
	err = b.each(ctx, b.folders, func(ctx context.Context, i int) error {
		return b.followFolder(ctx, namespace, repository.URL, folderName(i))
	})
	if err != nil {
		return err
	}
	return b.awaitCommit(ctx, commit)
}

// changeOneFolder commits to the last folder, and refreshes the Bundle of the first.
func (b *bench) changeOneFolder(ctx context.Context, s *series, repository *servedRepository, name string) error {
	path, text := folderManifest(folderName(b.folders-1), name)
	c, err := b.measure(ctx, func() error {
		arrived := b.arrivals.expect(name, len(b.fleet.Members))
		commit, err := repository.Commit(name, sources.Files{path: text})
		if err != nil {
			return err
		}
		began := time.Now()
		if err := b.refresh(ctx, namespace, folderName(0)); err != nil {
			return err
		}
		last, err := arrived.wait(ctx)
		if err != nil {
			return err
		}
		s.delivered = append(s.delivered, last.Sub(began))
		return b.awaitCommit(ctx, commit)
	})
	s.costs = append(s.costs, c)
	return err
}
