package build

import (
	"encoding/json"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

func buildValues(v *view, file string, result *Result) error {
	data, err := v.read(file)
	if err != nil {
		return err
	}
	values, err := files.Values(file, data)
	if err != nil {
		return err
	}
	result.Data, err = json.Marshal(values)
	if len(result.Data) > maxDataBytes {
		return fmt.Errorf("its values take more than %d MiB, which is the most that a Bundle holds", maxDataBytes>>20)
	}
	return err
}
