package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestTheImageIsPushedPulledAndDeliversAChart(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the image runs only on Linux")
	}
	bwrap, err := fleet.Tool("bwrap", "")
	must(t, err)
	if out, err := exec.CommandContext(t.Context(), bwrap, "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true").CombinedOutput(); err != nil {
		t.Skipf("this machine gives no user namespace: %s", out)
	}
	registry, err := shared.StartRegistry(t.Context())
	must(t, err)
	defer registry.Stop()
	pushImage(t, registry)
	root := t.TempDir()
	config := pullImage(t, registry, root)

	// A runtime makes the folders that it mounts over.
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	for _, folder := range []string{"/dev", "/proc", "/tmp", "/var/lib/flotilla", account} {
		must(t, os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	uid, gid, _ := strings.Cut(config.User, ":")
	if uid != "65532" {
		t.Fatalf("the image runs as %q", config.User)
	}
	container := []string{
		bwrap, "--unshare-user", "--unshare-pid", "--die-with-parent", "--uid", uid, "--gid", gid, "--cap-drop", "ALL", "--clearenv",
		"--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
	}
	version, err := exec.CommandContext(t.Context(), bwrap, slices.Concat(container[1:], []string{"/flotilla-agent", "--version"})...).CombinedOutput()
	must(t, err)
	expectText(t, string(version), "flotilla-agent v9.9.9")

	h := newHub(t, fleet.Options{Borrow: shared.Members[:1], Launch: func(pod fleet.Pod) []string {
		host, err := clientcmd.BuildConfigFromFlags("", pod.Kubeconfig)
		must(t, err)
		address, err := url.Parse(host.Host)
		must(t, err)
		mounted := t.TempDir()
		must(t, errors.Join(os.MkdirAll(pod.DataDir, 0o700),
			os.WriteFile(filepath.Join(mounted, "token"), []byte(host.BearerToken), 0o600), os.WriteFile(filepath.Join(mounted, "ca.crt"), host.CAData, 0o600)))
		return slices.Concat(container, []string{
			"--bind", pod.DataDir, "/var/lib/flotilla", "--ro-bind", mounted, account,
			"--setenv", "KUBERNETES_SERVICE_HOST", address.Hostname(), "--setenv", "KUBERNETES_SERVICE_PORT", address.Port(),
		}, config.Entrypoint, pod.Args)
	}})
	namespace := h.namespace(t)
	h.applyBundle(t, namespace, "app", onOne+appChart(t, "greeting: from the image"))
	h.waitReady(t, namespace, "app")
	inOne(t, configMaps, namespace, "app").expect("data.greeting", "from the image")
	if lines := h.logLines(t, "read-only file system"); len(lines) > 0 {
		t.Errorf("the log has %q", lines)
	}
}

// pushImage does as a user does who has logged in to the registry.
func pushImage(t *testing.T, registry *fleet.Registry) {
	login := t.TempDir()
	secret := base64.StdEncoding.EncodeToString([]byte(registry.Username + ":" + registry.Password))
	must(t, os.WriteFile(filepath.Join(login, "config.json"), fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, registry.Address, secret), 0o600))
	tool := filepath.Join(login, "image")
	for _, command := range []*exec.Cmd{
		exec.CommandContext(t.Context(), "go", "build", "-o", tool, "../../tools/image"),
		exec.CommandContext(t.Context(), tool, "-version=v9.9.9", "-architectures="+runtime.GOARCH, "-layout="+t.TempDir(), "-push="+registry.Address+"/flotilla"),
	} {
		if command.Path == tool {
			command.Env = append(os.Environ(), "DOCKER_CONFIG="+login, "SSL_CERT_FILE="+registry.CAFile)
		}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
}

// pullImage has the system's tar unpack this machine's image into a folder.
func pullImage(t *testing.T, registry *fleet.Registry, root string) ocispec.ImageConfig {
	repository, err := remote.NewRepository(registry.Address + "/flotilla")
	must(t, err)
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: registry.CAFile}})
	must(t, err)
	repository.Client = &auth.Client{
		Client: &http.Client{Transport: transport}, Credential: auth.StaticCredential(registry.Address, auth.Credential{Username: registry.Username, Password: registry.Password}),
	}
	fetch := func(descriptor ocispec.Descriptor) []byte {
		data, err := content.FetchAll(t.Context(), repository, descriptor)
		must(t, err)
		return data
	}
	found, err := oras.Resolve(t.Context(), repository, "v9.9.9", oras.ResolveOptions{TargetPlatform: &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}})
	must(t, err)
	var manifest ocispec.Manifest
	var image ocispec.Image
	must(t, json.Unmarshal(fetch(found), &manifest))
	must(t, json.Unmarshal(fetch(manifest.Config), &image))
	for _, descriptor := range manifest.Layers {
		layer, err := repository.Fetch(t.Context(), descriptor)
		must(t, err)
		unpack := exec.CommandContext(t.Context(), "tar", "-xvvzf", "-", "-C", root)
		unpack.Stdin = layer
		listing, err := unpack.CombinedOutput()
		must(t, errors.Join(err, layer.Close()))
		// The test's user owns the files once they are unpacked, so only their modes show that another could use them.
		expectText(t, string(listing), "-r-xr-xr-x 0/0", "-r--r--r-- 0/0", "ca-certificates.crt")
	}
	return image.Config
}
