package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// refuseEmpty returns an error if one of some flags is given with no value. A variable that is unset in a script
// must not mean what leaving the flag out means, such as the default branch.
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		value := strings.TrimSpace(flags.Lookup(name).Value.String())
		if flags.Changed(name) && (value == "" || value == "[]") {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// checkRevisions returns an error if one of some flags is given a number that no revision has.
// Zero would pass for a flag that was left out.
func checkRevisions(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		number, err := flags.GetInt64(name)
		if err != nil {
			return err
		}
		if flags.Changed(name) && number < 1 {
			return fmt.Errorf("--%s takes the number of a revision, and those begin at 1", name)
		}
	}
	return nil
}

// checkOutputFile is for the verbs whose --output names a file with a credential, and not a format.
func checkOutputFile(path string) error {
	if path == formatYAML || path == formatJSON {
		return errors.New("this verb's --output takes the name of a file, or - for standard output")
	}
	return nil
}
