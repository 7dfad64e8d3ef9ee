// Command image builds the OCI image of the server and the agent with no container engine, and can push it. Run it as "make image".
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/flotilla-dev/flotilla/hack/tools/image/assembly"
)

const (
	module, server  = "github.com/flotilla-dev/flotilla", "flotilla-apiserver"
	authoritiesPath = "etc/ssl/certs/ca-certificates.crt"
	// user is the one that the chart and the agent's manifests run as.
	user = "65532:65532"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	version := flag.String("version", "unknown", "the release, which is also the tag")
	architectures := flag.String("architectures", "amd64 arm64", "those to build for")
	layout := flag.String("layout", filepath.Join(".dist", "image"), "the `folder` to write the image to, as an OCI layout")
	certificates := flag.String("certificates", "", "the `file` of public authorities that the image trusts; by default this machine's")
	push := flag.String("push", "", "the `repository` to push to, with the credentials that docker login or oras login has stored")
	flag.Parse()

	var target *remote.Repository
	authorities, err := readAuthorities(*certificates)
	if err == nil && *push != "" {
		target, err = repository(*push)
	}
	if err != nil {
		return err
	}
	var platforms []assembly.Platform
	for architecture := range strings.FieldsSeq(*architectures) {
		files, err := buildPrograms(ctx, architecture, *version)
		if err != nil {
			return err
		}
		files = append(files, assembly.File{Path: authoritiesPath, Mode: 0o444, Data: authorities})
		platforms = append(platforms, assembly.Platform{Architecture: architecture, Files: files})
	}
	store, err := oci.New(*layout)
	if err != nil {
		return err
	}
	config := ocispec.ImageConfig{
		User: user, Entrypoint: []string{"/" + server}, Labels: map[string]string{ocispec.AnnotationVersion: *version},
	}
	index, err := assembly.Assemble(ctx, store, *version, config, platforms)
	if err != nil {
		return err
	}
	fmt.Printf("Wrote %s:%s, %s\n", *layout, *version, index.Digest)
	if target == nil {
		return nil
	}
	tag := cmp.Or(target.Reference.Reference, *version)
	if _, err := oras.Copy(ctx, store, *version, target, tag, oras.DefaultCopyOptions); err != nil {
		return fmt.Errorf("pushing to %s: %w", *push, err)
	}
	fmt.Printf("Pushed %s/%s:%s\n", target.Reference.Registry, target.Reference.Repository, tag)
	return nil
}

func readAuthorities(path string) ([]byte, error) {
	if path != "" {
		return os.ReadFile(path)
	}
	for _, path := range []string{"/" + authoritiesPath, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if authorities, err := os.ReadFile(path); err == nil {
			return authorities, nil
		}
	}
	return nil, errors.New("this machine's file of public authorities was not found; name one with -certificates")
}

func repository(reference string) (*remote.Repository, error) {
	target, err := remote.NewRepository(reference)
	if err != nil {
		return nil, fmt.Errorf("%q is no repository such as registry.example.com/flotilla: %w", reference, err)
	}
	stored, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return nil, err
	}
	target.Client = &auth.Client{Client: retry.DefaultClient, Cache: auth.NewCache(), Credential: credentials.Credential(stored)}
	return target, nil
}

func buildPrograms(ctx context.Context, architecture, version string) (files []assembly.File, _ error) {
	dir, err := os.MkdirTemp("", "flotilla-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	fmt.Println("Building for linux/" + architecture)
	for _, name := range []string{"flotilla-agent", server} {
		build := exec.CommandContext(ctx, "go", "build", "-o", dir, "-ldflags", "-s -w -X "+module+"/pkg/telemetry/version.version="+version, module+"/cmd/"+name)
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture), os.Stderr
		if err := build.Run(); err != nil {
			return nil, fmt.Errorf("building %s: %w", name, err)
		}
		program, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files = append(files, assembly.File{Path: name, Mode: 0o555, Data: program})
	}
	return files, nil
}
