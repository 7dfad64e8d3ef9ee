package fleet

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
)

// Agent is one flotilla-agent, run as a child process.
type Agent struct {
	process *process
	network *Network
	// probe is where it answers its readiness probe.
	probe port
}

// HubName returns the name that the server has recorded.
func (f *Fleet) HubName(ctx context.Context) (string, error) {
	record, err := f.Host.Client.CoreV1().ConfigMaps(Namespace).Get(ctx, "flotilla-hub", metav1.GetOptions{})
	return record.Data["name"], err
}

// DescribeAgent gives the agent of a member its account in the host, as flotilla join does.
func (f *Fleet) DescribeAgent(ctx context.Context, member string) (access.Agent, error) {
	hub, unnamed := f.HubName(ctx)
	account, err := access.AgentAccountIn(f.Host.Config, Namespace, member)
	agent := access.Agent{Hub: hub, Member: member, Image: "flotilla", Host: &clientcmdapi.Cluster{Server: f.Host.url(), CertificateAuthorityData: f.Host.ca.pem}}
	if err = errors.Join(unnamed, err); err == nil {
		agent.Token, err = account.Grant(ctx)
	}
	return agent, err
}

// StartAgent does a kubelet's work for this hub's agent in a member. It waits for the Deployment, and runs the
// program with its arguments and its ServiceAccount. The agent ends with the fleet at the latest.
func (f *Fleet) StartAgent(ctx context.Context, member *Cluster) (*Agent, error) {
	return f.StartAgentOf(ctx, Release{}, member)
}

// StartAgentOf is StartAgent with the program of a release.
func (f *Fleet) StartAgentOf(ctx context.Context, release Release, member *Cluster) (*Agent, error) {
	program, unbuilt := release.program("flotilla-agent")
	hub, err := f.HubName(ctx)
	if err = errors.Join(unbuilt, err); err != nil {
		return nil, err
	}
	var args []string
	var kubeconfig []byte
	var hasProbe bool
	if err := poll(ctx, func(ctx context.Context) error {
		deployment, err := member.Client.AppsV1().Deployments(access.Namespace).Get(ctx, access.AgentName(hub), metav1.GetOptions{})
		if err == nil {
			args = deployment.Spec.Template.Spec.Containers[0].Args
			hasProbe = deployment.Spec.Template.Spec.Containers[0].ReadinessProbe != nil
			kubeconfig, err = member.ServiceAccountKubeconfig(ctx, access.Namespace, deployment.Spec.Template.Spec.ServiceAccountName)
		}
		return err
	}); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(f.Dir, "agent-")
	if err == nil {
		err = writeFiles(dir, map[string][]byte{"kubeconfig": kubeconfig})
	}
	if err != nil {
		return nil, err
	}
	a := &Agent{network: member.network}
	if a.probe, err = f.reservePort(); err != nil {
		return nil, err
	}
	args = append(args, "--kubeconfig=kubeconfig")
	if hasProbe {
		args = append(args, "--ready-address="+a.probe.address())
	}
	a.process, err = member.network.startProcess(filepath.Join(dir, "log"), program, args...)
	f.onClose(a.Kill)
	return a, err
}

// HasAgent reports whether a member has been joined by an agent.
func (f *Fleet) HasAgent(member *Cluster) bool { return f.agents[member] != nil }

// RestartAgent kills the agent of such a member, and starts another.
func (f *Fleet) RestartAgent(ctx context.Context, member *Cluster) (err error) {
	f.agents[member].Kill()
	f.agents[member], err = f.StartAgent(ctx, member)
	return err
}

// Ready tells whether the agent passes its readiness probe.
func (a *Agent) Ready(ctx context.Context) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+a.probe.address()+"/readyz", nil)
	if err != nil {
		return false, err
	}
	response, err := (&http.Transport{DialContext: a.network.dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false, err
	}
	return response.StatusCode == http.StatusOK, response.Body.Close()
}

// Kill sends SIGKILL and waits.
func (a *Agent) Kill() { a.process.kill() }

// PID returns the agent's process ID.
func (a *Agent) PID() int { return a.process.cmd.Process.Pid }

// Log returns what the agent has printed.
func (a *Agent) Log() (string, error) {
	data, err := os.ReadFile(a.process.log)
	return string(data), err
}
