package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
)

// agentFlags are those of join that are about an agent.
type agentFlags struct {
	wanted                       bool
	image, server, proxy, output string
	// proxyGiven tells an empty proxy, which means none, from a flag that was left out.
	proxyGiven bool
	// pullSecrets is nil if the flag was left out, and empty if it was given as ''.
	pullSecrets []string
}

// describesOne tells whether any flag but --agent itself was given.
func (a *agentFlags) describesOne() bool {
	return a.image != "" || a.server != "" || a.output != "" || a.proxyGiven || a.pullSecrets != nil
}

func (a *agentFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVar(&a.wanted, "agent", false, "install an agent in the member, which calls the hub")
	flags.StringVar(&a.image, "agent-image", "", "the agent's image; by default the server's, which has both programs")
	flags.StringSliceVar(&a.pullSecrets, "agent-pull-secret", nil,
		"Secrets in the member's namespace flotilla-system with which to pull that image; '' is none")
	flags.StringVar(&a.server, "host-server", "",
		"the address at which the agent reaches the host, if it differs from yours")
	flags.StringVar(&a.proxy, "host-proxy-url", "", "the proxy through which it does; by default its own HTTPS_PROXY")
	flags.StringVar(&a.output, "output", "",
		"write the agent's manifests, with its token, to this new file or with - to standard output, "+
			"and do not install them")
}

func (j *joinVerb) checkAgentFlags() error {
	hasOutput := j.agent.output != ""
	exactlyOneDestination := hasOutput != j.given()
	switch {
	case !j.agent.wanted && j.agent.describesOne():
		return errors.New("--agent-image, --agent-pull-secret, --host-server, --host-proxy-url and --output " +
			"need --agent")
	case j.agent.wanted && (j.server != "" || j.proxyURLGiven):
		return errors.New("the hub does not dial a member with an agent, " +
			"so --member-server and --member-proxy-url have no meaning")
	case j.agent.server != "" && !isHTTPSURL(j.agent.server):
		return errors.New("--host-server takes a URL such as https://hub.example.com:6443")
	case j.agent.wanted && !exactlyOneDestination:
		return errors.New("--agent takes either --member-context or --member-kubeconfig to install it, or --output")
	}
	if err := checkOutputFile(j.agent.output); err != nil {
		return err
	}
	for _, name := range j.agent.pullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("--agent-pull-secret takes the name of a Secret, which %q is not", name)
		}
	}
	if j.agent.output != "-" && pathExists(j.agent.output) {
		return advise(fmt.Errorf("%s exists", j.agent.output), "Choose another name, or remove it.")
	}
	return nil
}

// applyTo overrides the settings of an agent with the flags that were given.
func (a *agentFlags) applyTo(agent *access.Agent) {
	if a.image != "" {
		agent.Image = a.image
	}
	if a.pullSecrets != nil {
		agent.PullSecrets = a.pullSecrets
	}
	if a.server != "" {
		agent.Host.Server = a.server
		agent.Host.TLSServerName = ""
	}
	if a.proxyGiven {
		agent.Host.ProxyURL = a.proxy
	}
}
