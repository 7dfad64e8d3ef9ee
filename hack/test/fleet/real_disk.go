package fleet

import (
	"archive/tar"
	"bytes"
	"embed"
	"maps"
	"os"
	"slices"
	"text/template"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

//go:embed guest
var guestFolder embed.FS

// guestSettings is what the templates in the folder guest are given.
type guestSettings struct {
	Node, NodeIP, GatewayIP, PodRange     string
	Registry, RegistryLogin, SandboxImage string
	Volumes                               []string
}

// writeDisk writes the archive that the machine unpacks over its root as it boots.
func (r *Real) writeDisk(path string) error {
	files, err := r.guestConfiguration()
	if err != nil {
		return err
	}
	for _, name := range []string{"kubelet", "kube-proxy"} {
		program, err := Tool(name, "")
		if err != nil {
			return err
		}
		if files["usr/bin/"+name], err = os.ReadFile(program); err != nil {
			return err
		}
	}
	var disk bytes.Buffer
	archive := tar.NewWriter(&disk)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, disk.Bytes(), 0o600)
}

// guestConfiguration returns the machine's settings and credentials, by their paths in it.
func (r *Real) guestConfiguration() (map[string][]byte, error) {
	files := map[string][]byte{"etc/node/ca.crt": r.Cluster.ca.pem}
	// The kubelet and kube-proxy share one credential.
	pair, err := r.Cluster.ca.issue("system:node:"+RealNodeName, "system:masters")
	if err != nil {
		return nil, err
	}
	user := &clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key}
	if files["etc/node/kubeconfig"], err = r.Cluster.kubeconfig(r.InPods(r.Cluster.url()), user); err != nil {
		return nil, err
	}
	if files["etc/node/registry.crt"], err = os.ReadFile(r.Registry.CAFile); err != nil {
		return nil, err
	}

	settings := guestSettings{
		Node: RealNodeName, NodeIP: realNodeIP, GatewayIP: gatewayIP, PodRange: podRange, Volumes: realVolumes,
		Registry: r.InPods(r.Registry.Address), RegistryLogin: r.Registry.login(), SandboxImage: sandboxImage,
	}
	templates, err := template.ParseFS(guestFolder, "guest/*")
	if err != nil {
		return nil, err
	}
	for name, path := range map[string]string{
		"boot.sh":         "boot.sh",
		"containerd.toml": "etc/node/containerd.toml",
		"kubelet.yaml":    "etc/node/kubelet.yaml",
		"pods.conflist":   "etc/node/cni/pods.conflist",
		"registry.toml":   "etc/node/registries/" + settings.Registry + "/hosts.toml",
		"mirror.toml":     "etc/node/registries/" + testRegistry + "/hosts.toml",
	} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name, settings); err != nil {
			return nil, err
		}
		files[path] = text.Bytes()
	}
	return files, nil
}
