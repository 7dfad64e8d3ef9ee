//go:build !linux

package fleet

import (
	"errors"
	"os"
)

func newNamespace() (*os.File, error) { return nil, errors.New("network namespaces need Linux") }

func enterNamespace(*os.File) error { return errors.ErrUnsupported }

func makeTap(string) error { return errors.ErrUnsupported }
