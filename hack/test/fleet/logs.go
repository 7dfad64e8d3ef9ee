package fleet

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LogVariable is a variable of a container's environment whose lines the container prints first.
const LogVariable = "SIMULATED_LOG"

// serveLogs opens the port at which a member's API server asks its node for logs and sessions, as it asks a kubelet.
func (f *Fleet) serveLogs(c *Cluster) error {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(c.dir, "tls.crt"), filepath.Join(c.dir, "tls.key"))
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", c.writeLog)
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", echo)
	server := &http.Server{Handler: routes, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: log.New(io.Discard, "", 0)}
	f.onClose(func() { _ = server.Close() })
	return c.network.inside(func() error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			c.nodePort = int32(listener.Addr().(*net.TCPAddr).Port)
			go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the fleet.
		}
		return err
	})
}

// OpenLogs returns how many logs of a namespace's pods the node is sending.
func (c *Cluster) OpenLogs(namespace string) (count int) {
	for _, open := range c.openLogs.Range {
		if open == namespace {
			count++
		}
	}
	return count
}

// writeLog makes up a container's output: its first lines, and then one each second for as long as it runs.
func (c *Cluster) writeLog(w http.ResponseWriter, r *http.Request) {
	c.openLogs.Store(r, r.PathValue("namespace"))
	defer c.openLogs.Delete(r)
	pod, err := c.Client.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"), metav1.GetOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	run := newPodRun(pod)
	index := max(0, slices.IndexFunc(run.containers, func(c container) bool { return c.Name == r.PathValue("container") }))
	container, status := run.containers[index], run.statuses[index]
	if !hasRun(status) {
		http.Error(w, fmt.Sprintf("container %q in pod %q is waiting to start", container.Name, pod.Name), http.StatusBadRequest)
		return
	}
	first := []string{"starting " + container.Image}
	for _, variable := range container.Env {
		if variable.Name == LogVariable {
			first = strings.Split(strings.TrimSuffix(variable.Value, "\n"), "\n")
		}
	}
	query, started, end := r.URL.Query(), pod.Status.StartTime.Time, len(first)
	runs := status.State.Running != nil && container.policy == corev1.RestartPolicyAlways && !container.is(ExitingImage)
	if runs {
		end += int(time.Since(started).Seconds())
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime"))
	if seconds, err := strconv.Atoi(query.Get("sinceSeconds")); err == nil {
		since = time.Now().Add(-time.Duration(seconds) * time.Second)
	}
	tail, err := strconv.Atoi(query.Get("tailLines"))
	if err != nil {
		tail = end
	}
	for i := max(0, end-tail); i < end || runs && query.Get("follow") == "true"; i++ {
		second := i - len(first) + 1
		at, line := started.Add(time.Duration(second)*time.Second), fmt.Sprintf("GET /healthz 200, up for %ds", second)
		if i < len(first) {
			at, line = started.Add(time.Duration(i)*time.Millisecond), first[i]
		}
		if query.Get("timestamps") == "true" {
			line = at.UTC().Format(time.RFC3339Nano) + " " + line
		}
		_ = http.NewResponseController(w).Flush() // The context tells if the reader has gone.
		select {
		case <-time.After(time.Until(at)):
		case <-r.Context().Done():
			return
		}
		if !at.Before(since) {
			fmt.Fprintln(w, line)
		}
	}
}
