package fleet

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/client-go/rest"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/flotilla-dev/flotilla/hack/tools/image/assembly"
)

const (
	// ServingImage works on both kinds of node. On the real one it is busybox, with a shell, tar and the rest, and
	// answers HTTP on port 8080. Give it a command to make it a task.
	ServingImage = "example.invalid/serves"

	// FlotillaImage is where the real node finds what PushRelease has pushed, with no pull secret.
	FlotillaImage = "example.invalid/flotilla"

	// testRegistry is the name under which the real node knows the registry too.
	testRegistry = "example.invalid"
	sandboxImage = testRegistry + "/pause"
)

// The first process of a container gets only the signals that it has a handler for.
const untilStopped = "trap 'exit 0' TERM; sleep 2147483647 & wait"

// testImages has the script of each image on the real node. It does what the simulated node pretends that it does.
// BadImage is missing, so it cannot be pulled.
var testImages = map[string]string{
	sandboxImage:  untilStopped,
	ServingImage:  "httpd -p 8080 -h /srv; echo serving; " + untilStopped,
	ExitingImage:  "echo starting; sleep 1; exit 1",
	CrashingImage: "echo starting; exit 1",
	FailingImage:  "echo starting; exit 1",
}

// pushTestImages pushes each with the tag "latest".
func (r *Real) pushTestImages(ctx context.Context) error {
	files, err := busyboxFiles(ctx)
	if err != nil {
		return err
	}
	platforms := []assembly.Platform{{Architecture: "amd64", Files: files}}
	for image, script := range testImages {
		repository, err := r.Registry.repository(strings.TrimPrefix(image, testRegistry+"/"))
		if err != nil {
			return err
		}
		config := ocispec.ImageConfig{Entrypoint: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/bin"}}
		if _, err := assembly.Assemble(ctx, repository, "latest", config, platforms); err != nil {
			return fmt.Errorf("pushing %s: %w", image, err)
		}
	}
	return nil
}

func busyboxFiles(ctx context.Context) ([]assembly.File, error) {
	path, err := busybox()
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	names, err := output(exec.CommandContext(ctx, path, "--list"))
	if err != nil {
		return nil, err
	}
	files := []assembly.File{
		{Path: "busybox", Mode: 0o555, Data: program},
		{Path: "srv/index.html", Mode: 0o444, Data: []byte("served\n")},
	}
	for name := range strings.FieldsSeq(names) {
		files = append(files, assembly.File{Path: "bin/" + name, Mode: 0o777, Link: "/busybox"})
	}
	return files, nil
}

// PushRelease builds the image of a release as "make image" does, and pushes it with a version as its tag. The
// node finds it as FlotillaImage, and as PrivateImage.
func (r *Real) PushRelease(ctx context.Context, release Release, version string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(r.fleet.Dir, "image-")
	if err != nil {
		return err
	}
	login := fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, r.Registry.Address, r.Registry.login())
	if err := writeFiles(dir, map[string][]byte{"config.json": login}); err != nil {
		return err
	}
	// The tool is built first, because only it is to trust the registry's authority in place of the system's.
	tool, repository := filepath.Join(dir, "image"), r.Registry.Address+"/flotilla"
	build := exec.CommandContext(ctx, "go", "build", "-o", tool, "./hack/tools/image")
	build.Dir = root
	if _, err := output(build); err != nil {
		return err
	}
	push := exec.CommandContext(ctx, tool,
		"-version="+version, "-architectures=amd64", "-layout="+filepath.Join(dir, "layout"), "-push="+repository)
	push.Dir = cmp.Or(release.source, root)
	push.Env = append(os.Environ(), "DOCKER_CONFIG="+dir, "SSL_CERT_FILE="+r.Registry.CAFile)
	_, err = output(push)
	return err
}

// PrivateImage returns another name for FlotillaImage, under which a pod needs a pull secret.
func (r *Real) PrivateImage() string { return r.InPods(r.Registry.Address) + "/flotilla" }

// login returns the user and the password as Docker's files and HTTP's basic authentication spell them.
func (r *Registry) login() string {
	return base64.StdEncoding.EncodeToString([]byte(r.Username + ":" + r.Password))
}

func (r *Registry) repository(name string) (*remote.Repository, error) {
	repository, err := remote.NewRepository(r.Address + "/" + name)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: r.CAFile}})
	if err != nil {
		return nil, err
	}
	repository.Client = &auth.Client{
		Client:     &http.Client{Transport: transport},
		Credential: auth.StaticCredential(r.Address, auth.Credential{Username: r.Username, Password: r.Password}),
	}
	return repository, nil
}
