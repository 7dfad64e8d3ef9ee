package reach

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxParallel is half of the requests that the proxy lets one user have open.
	maxParallel = 200
	pageSize    = "500"
	// acceptTable asks for the columns that kubectl shows. A server that has none answers with the objects.
	acceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
)

// Fleet asks members through the host. It is safe for concurrent use.
type Fleet struct {
	config     *rest.Config
	connection *http.Client
	host       rest.Interface
	timeout    time.Duration
}

// NewFleet returns a Fleet whose members have a time to answer each request. With 0, they have for ever.
func NewFleet(host *rest.Config, timeout time.Duration) (*Fleet, error) {
	connection, err := rest.HTTPClientFor(host)
	if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(host, connection)
	if err != nil {
		return nil, err
	}
	return &Fleet{config: host, connection: connection, host: client.RESTClient(), timeout: timeout}, nil
}

func (f *Fleet) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if f.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, f.timeout)
}

// Question is what each member is asked.
type Question struct {
	// Kind is a name that kubectl would take.
	Kind string
	// Name is that of one object, or "". Namespace is "" for all.
	Name, Namespace              string
	LabelSelector, FieldSelector string
	// AsTable asks for columns in place of whole objects.
	AsTable bool
}

// Answer is what one member has.
type Answer struct {
	Member string
	Kind   Kind
	// Columns are set if the member has answered with a table.
	Columns []metav1.TableColumnDefinition
	Rows    []Row
	Err     error
}

// Row is one object.
type Row struct {
	// Object has only metadata if there are Cells.
	Object *unstructured.Unstructured
	// Cells has one value for each of the answer's Columns.
	Cells []any
}

// Ask asks all members at once. The channel gets one answer for each, as they come, and is then closed.
func (f *Fleet) Ask(ctx context.Context, members []string, q Question) <-chan Answer {
	answers := make(chan Answer, len(members))
	go func() {
		defer close(answers)
		kind, failures := f.findKind(ctx, members, q.Kind)
		for _, failure := range failures {
			answers <- failure
		}
		if failures != nil {
			return
		}
		var asking errgroup.Group
		asking.SetLimit(maxParallel)
		for _, member := range members {
			asking.Go(func() error {
				answers <- f.askOne(ctx, member, kind, q)
				return nil
			})
		}
		_ = asking.Wait() // Errors are in the answers.
	}()
	return answers
}

// askOne tries a kind as another member serves it, and then as this one does.
func (f *Fleet) askOne(ctx context.Context, member string, kind Kind, q Question) Answer {
	answer := f.read(ctx, member, kind, q)
	if !apierrors.IsNotFound(answer.Err) {
		return answer
	}
	own, err := f.discover(ctx, member, q.Kind)
	if err != nil {
		return Answer{Member: member, Err: err}
	}
	return f.read(ctx, member, own, q)
}

// read reads all pages. An object that does not exist is an answer with no rows.
func (f *Fleet) read(ctx context.Context, member string, kind Kind, q Question) Answer {
	answer := Answer{Member: member, Kind: kind}
	for next := ""; ; {
		body, err := f.readPage(ctx, member, kind, q, next)
		if q.Name != "" && isMissing(err, q) {
			return answer
		}
		if err == nil {
			next, err = answer.add(body)
		}
		if err != nil {
			return Answer{Member: member, Err: err}
		}
		if next == "" {
			return answer
		}
	}
}

// isMissing reports whether the object or its namespace does not exist, and not its kind.
func isMissing(err error, q Question) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && (details.Name == q.Name || details.Kind == "namespaces")
}

func (f *Fleet) readPage(ctx context.Context, member string, kind Kind, q Question, from string) ([]byte, error) {
	ctx, cancel := f.withTimeout(ctx)
	defer cancel()
	group := path.Join("apis", kind.Group)
	if kind.Group == "" {
		group = "api"
	}
	request := f.host.Get().AbsPath(v1alpha1.ProxyPath(member), group, kind.Version).
		NamespaceIfScoped(q.Namespace, kind.Namespaced).Resource(kind.Resource).SetHeader("Accept", "application/json")
	if q.AsTable {
		request.SetHeader("Accept", acceptTable)
	}
	if q.Name != "" {
		request.Name(q.Name)
	} else {
		request.Param("limit", pageSize)
	}
	parameters := map[string]string{
		"labelSelector": q.LabelSelector, "fieldSelector": q.FieldSelector, "continue": from,
	}
	for name, value := range parameters {
		if value != "" {
			request.Param(name, value)
		}
	}
	result := request.Do(ctx)
	body, _ := result.Raw() // Error returns the same failure, with the member's own words.
	return body, result.Error()
}

// add takes in one page, which is a table, a list or an object. It returns where the next page begins, or "".
func (a *Answer) add(body []byte) (next string, _ error) {
	page := &unstructured.Unstructured{}
	if err := kubejson.Unmarshal(body, &page.Object); err != nil {
		return "", fmt.Errorf("reading the answer: %w", err)
	}
	switch {
	case page.GroupVersionKind() == metav1.SchemeGroupVersion.WithKind("Table"):
		var table struct {
			ColumnDefinitions []metav1.TableColumnDefinition `json:"columnDefinitions"`
		}
		if err := json.Unmarshal(body, &table); err != nil {
			return "", fmt.Errorf("reading the answer's columns: %w", err)
		}
		a.Columns = table.ColumnDefinitions
		for _, row := range manifest.Maps(page.Object, "rows") {
			cells, _ := row["cells"].([]any)
			a.Rows = append(a.Rows, Row{&unstructured.Unstructured{Object: manifest.Map(row, "object")}, cells})
		}
	case page.GetKind() == a.Kind.Name:
		a.Rows = append(a.Rows, Row{Object: page})
	default:
		for _, item := range manifest.Maps(page.Object, "items") {
			// The items of a built-in kind do not name it.
			object := &unstructured.Unstructured{Object: item}
			object.SetGroupVersionKind(a.Kind.GroupVersion().WithKind(a.Kind.Name))
			a.Rows = append(a.Rows, Row{Object: object})
		}
	}
	return page.GetContinue(), nil
}
