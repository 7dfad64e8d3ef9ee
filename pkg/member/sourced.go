package member

import (
	"bytes"
	"context"
	"errors"
	"reflect"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sourced is the Route through what another project keeps. That project
// rotates the credential, as often as every ten minutes.
type sourced struct {
	source.Access
	from v1alpha1.Source
	// server is all of the kubeconfig but the credential.
	server *clientcmdapi.Cluster
}

func routeFrom(from v1alpha1.Source, options Options, read source.Reader) (Route, error) {
	access, err := options.Sources.AccessTo(from, read)
	if failure, failed := errors.AsType[*source.Failure](err); failed {
		return nil, Fail(failure.Reason, "%s", failure.Message)
	} else if err != nil {
		return nil, err
	}
	s := sourced{Access: access, from: from}
	if _, err := s.Config(options); err != nil {
		return nil, Fail(v1alpha1.ReasonKubeconfigInvalid, "%s is refused: %w", s, err)
	}
	kubeconfig, _, _ := load(s.Kubeconfig) // It has just been parsed.
	s.server = kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster]
	return s, nil
}

func (s sourced) Config(options Options) (*rest.Config, error) {
	if s.Plugin != "" {
		return ParseKubeconfig(s.Kubeconfig, []string{s.Plugin})
	}
	return ParseKubeconfig(s.Kubeconfig, options.AllowExec)
}

func (s sourced) SameConnection(other Route) bool {
	o, ok := other.(sourced)
	return ok && reflect.DeepEqual(s.server, o.server)
}

func (sourced) Renew(context.Context, *Client) ([]byte, error) { return nil, nil }

func (s sourced) String() string { return "the credential of " + source.Describe(s.from) }

// Rotate has the connection use the credential of a route that it serves for. No open request is interrupted.
// An error means that it has to be made anew.
func (c *Cluster) Rotate(route Route) error {
	next, rotates := route.(sourced)
	last, _ := (*c.route.Swap(&route)).(sourced)
	if !rotates || bytes.Equal(last.Kubeconfig, next.Kubeconfig) {
		return nil
	}
	config, err := route.Config(c.options)
	if err != nil {
		return err
	}
	return c.use(config)
}
