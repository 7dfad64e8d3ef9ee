package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

// env is what every verb works with: the streams and the way to the host.
type env struct {
	genericiooptions.IOStreams
	program         string
	style, errStyle view.Style
	kube            *genericclioptions.ConfigFlags

	// hub, hostConfig and host are set by connect.
	hub        *hub.Client
	hostConfig *rest.Config
	host       string
	// sent is the input of the request, so that the server's warnings can name its files.
	sent input

	// warned has the text of each warning that was shown.
	warned sync.Map
}

func newEnv(program string, streams genericiooptions.IOStreams) *env {
	kube := genericclioptions.NewConfigFlags(true)
	// Nothing is cached, so there is no flag for it.
	kube.CacheDir = nil
	return &env{
		IOStreams: streams,
		program:   program,
		style:     styleOf(program, streams.Out),
		errStyle:  styleOf(program, streams.ErrOut),
		kube:      kube,
	}
}

// styleOf returns the style for a stream, which has colour only on a terminal that wants it.
func styleOf(program string, w io.Writer) view.Style {
	colour := isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return view.Style{Program: program, Colour: colour}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// connect prepares e.hub.
func (e *env) connect() error {
	if e.hub != nil {
		return nil
	}
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// With no context, the loader falls back on an address that nothing has served for years.
	if config.Host == clientcmd.ClusterDefaults.Server && *e.kube.APIServer == "" {
		return advise(errors.New("no cluster is chosen as the host"),
			"Set KUBECONFIG, or pass --kubeconfig or --context.")
	}
	e.host = config.Host
	e.hostConfig = e.tune(config)
	e.hub, err = hub.New(e.hostConfig)
	return err
}

// tune returns the configuration as every client of the CLI uses it.
func (e *env) tune(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	// The client needs no rate limit, because it sends few requests at a time and API servers protect themselves.
	config.QPS = -1
	config.UserAgent = hub.FieldManager + "/" + version.String()
	config.WarningHandler = e
	return config
}

// HandleWarningHeader shows a server's warning.
func (e *env) HandleWarningHeader(_ int, _, text string) {
	e.warn("%s", e.sent.locate(text))
}

// namespace returns the namespace by kubectl's rules, and whether -n named it.
func (e *env) namespace() (name string, explicit bool, err error) {
	if *e.kube.Namespace != "" {
		return *e.kube.Namespace, true, nil
	}
	name, _, err = e.kube.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "default", false, nil
	}
	return name, false, err
}

func (e *env) say(format string, args ...any) {
	fmt.Fprintf(e.Out, format+"\n", args...)
}

// warn prints a warning on standard error, unless the same one was printed before.
func (e *env) warn(format string, args ...any) {
	text := message.Escape(fmt.Sprintf(format, args...))
	if _, repeated := e.warned.LoadOrStore(text, true); !repeated {
		fmt.Fprintf(e.ErrOut, "%s %s\n", e.errStyle.Paint(view.Busy, "warning:"), text)
	}
}
