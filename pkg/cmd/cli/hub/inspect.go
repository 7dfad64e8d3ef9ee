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

func (c *Client) subresource(ref Ref, name string) *rest.Request {
	return c.API.RESTClient().Get().UseProtobufAsDefault().NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(ref.Resource()).Name(ref.Name).SubResource(name)
}

// Tree reads what a Bundle has in a member.
func (c *Client) Tree(ctx context.Context, ref Ref, member string) (*v1alpha1.Tree, error) {
	tree := &v1alpha1.Tree{}
	if err := c.subresource(ref, "tree").VersionedParams(&v1alpha1.TreeOptions{Member: member}, scheme.ParameterCodec).Do(ctx).Into(tree); err != nil {
		return nil, err
	}
	return tree, nil
}

// Log shows visit each line of a pod's log, without its end. whole is false of a piece that continues a very long line.
func (c *Client) Log(ctx context.Context, ref Ref, options v1alpha1.LogOptions, visit func(line string, whole bool) error) error {
	body, err := c.subresource(ref, "log").VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	for lines, begins := bufio.NewReaderSize(body, maxLine), true; ; {
		line, err := lines.ReadSlice('\n')
		// What is left of a line when the connection breaks is dropped, so that the next try gets it whole.
		if long := errors.Is(err, bufio.ErrBufferFull); err == nil || long || errors.Is(err, io.EOF) && len(line) > 0 {
			err, begins = visit(strings.TrimRight(string(line), "\r\n"), begins), !long
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
