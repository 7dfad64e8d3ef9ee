package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

// Prometheus is a real one on loopback.
type Prometheus struct {
	// URL is where it answers queries.
	URL string

	process *process
}

// StartPrometheus starts one that scrapes a host and port, and evaluates some rules, several times a second.
// It ends with the fleet at the latest.
func (f *Fleet) StartPrometheus(ctx context.Context, target, rules string) (*Prometheus, error) {
	program, err := Tool("prometheus", "")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(f.Dir, "prometheus")
	if err != nil {
		return nil, err
	}
	at, err := f.reservePort()
	err = errors.Join(err, writeFiles(dir, map[string][]byte{
		"rules.yaml": []byte(rules),
		"config.yaml": fmt.Appendf(nil, `global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [rules.yaml]
scrape_configs: [{job_name: test, static_configs: [{targets: [%q]}]}]
`, target),
	}))
	if err != nil {
		return nil, err
	}
	p := &Prometheus{URL: "http://" + at.address()}
	p.process, err = startProcess(filepath.Join(dir, "log"), program, "--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address="+at.address())
	if err != nil {
		return nil, err
	}
	f.onClose(p.Stop)
	return p, p.process.await(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+"/-/ready", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	})
}

// Stop ends it for good.
func (p *Prometheus) Stop() { p.process.kill() }
