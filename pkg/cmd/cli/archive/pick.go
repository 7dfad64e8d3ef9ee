package archive

import (
	"errors"
	"fmt"
	"slices"
)

// Pick leaves only some Bundles in the backup, and their namespaces.
// An empty namespace stands for all namespaces, and an empty list of names for all names.
func (b *Backup) Pick(namespace string, clusterScoped bool, names []string) error {
	b.Members = nil
	b.Integrations = nil
	b.Credentials = nil
	b.Bundles = slices.DeleteFunc(b.Bundles, func(saved Bundle) bool {
		inScope := saved.Metadata.Namespace == ""
		if !clusterScoped {
			inScope = namespace == "" || saved.Metadata.Namespace == namespace
		}
		named := len(names) == 0 || slices.Contains(names, saved.Metadata.Name)
		return !inScope || !named
	})
	found := map[string]int{}
	namespaces := map[string]bool{}
	for _, saved := range b.Bundles {
		found[saved.Metadata.Name]++
		namespaces[saved.Metadata.Namespace] = true
	}
	for _, name := range names {
		if found[name] == 0 {
			return fmt.Errorf("the backup has no Bundle %s there", name)
		}
		if found[name] > 1 {
			return fmt.Errorf("the backup has %d Bundles called %s; choose one with -n or --cluster-scoped",
				found[name], name)
		}
	}
	if len(b.Bundles) == 0 {
		return errors.New("the backup has no Bundle there")
	}
	b.Namespaces = slices.DeleteFunc(b.Namespaces, func(saved Metadata) bool { return !namespaces[saved.Name] })
	return nil
}
