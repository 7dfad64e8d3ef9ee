package hub

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxLine is where a longer line of a log is broken.
const maxLine = 64 << 10

// read begins a GET of one of Flotilla's resources in a namespace, or with "" outside of any.
func (c *Client) read(resource, namespace string) *rest.Request {
	request := c.API.RESTClient().Get().UseProtobufAsDefault()
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(resource)
}

func (c *Client) subresource(ref Ref, name string) *rest.Request {
	return c.read(ref.Resource(), ref.Namespace).Name(ref.Name).SubResource(name)
}

// Tree reads what a Bundle has in a member.
func (c *Client) Tree(ctx context.Context, ref Ref, member string) (*v1alpha1.Tree, error) {
	request := c.subresource(ref, "tree").VersionedParams(&v1alpha1.TreeOptions{Member: member}, scheme.ParameterCodec)
	tree := &v1alpha1.Tree{}
	if err := request.Do(ctx).Into(tree); err != nil {
		return nil, err
	}
	return tree, nil
}

// Log calls visit with each line of a pod's log, without the line break.
// A very long line comes in pieces, and whole is false for each piece after the first.
func (c *Client) Log(
	ctx context.Context, ref Ref, options v1alpha1.LogOptions, visit func(line string, whole bool) error,
) error {
	body, err := c.subresource(ref, "log").VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReaderSize(body, maxLine)
	beginsLine := true
	for {
		line, err := lines.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		endsWithoutBreak := errors.Is(err, io.EOF) && len(line) > 0
		// What is left of a line when the connection breaks is dropped, so that the next try gets it whole.
		if err == nil || tooLong || endsWithoutBreak {
			err = visit(strings.TrimRight(string(line), "\r\n"), beginsLine)
			beginsLine = !tooLong
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
