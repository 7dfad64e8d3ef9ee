package helm

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	enterFunction = "flotillaEnter"
	leaveFunction = "flotillaLeave"
)

// builtInObjects are all that Helm gives a template.
var builtInObjects = []string{"Capabilities", "Chart", "Files", "Release", "Subcharts", "Template", "Values"}

// scope is one execution of a template file.
type scope struct {
	// file leaves out the name of the top chart, so that a fork or a renamed chart keeps its draws.
	file string
	// name is that of the file, with a number if this execution has draws of its own.
	name string
	// values is the identity of the map that the template sees as .Values.
	values uintptr
	// calls counts the draws so far by function and arguments, and sites by function alone.
	calls, sites map[string]int
}

// nextSite counts a call, and returns its site.
func (s scope) nextSite(function string) string {
	s.sites[function]++
	return fmt.Sprintf("%s %s %d", s.name, function, s.sites[function])
}

// markTemplates makes each template say when it begins and ends, without moving any of its lines. That gives each
// template its own draws. So a template gets the same values when another includes it to take its checksum, and
// a new template does not change the values of the others.
func markTemplates(c *helm.Chart) {
	// The aliases of one subchart share their templates.
	c.Templates = slices.Clone(c.Templates)
	for i, file := range c.Templates {
		if file != nil && !strings.HasPrefix(path.Base(file.Name), "_") {
			enter := fmt.Sprintf("{{%s %q .}}", enterFunction, path.Join(c.ChartFullPath(), file.Name))
			marked := slices.Concat([]byte(enter), file.Data, []byte("{{"+leaveFunction+"}}"))
			c.Templates[i] = &common.File{Name: file.Name, Data: marked}
		}
	}
	for _, dependency := range c.Dependencies() {
		markTemplates(dependency)
	}
}

func (r *rendering) enter(template string, context any) string {
	_, file, _ := strings.Cut(template, "/")
	entered := scope{file: file, name: file, calls: map[string]int{}, sites: map[string]int{}}
	entered.values = rootValues(context)
	if len(r.scopes) == 0 {
		r.begin(template)
	} else if entered.values != r.scopes[0].values {
		// The file is used like a function, as for each of some accounts, and those must not share their values.
		r.inclusions[file]++
		entered.name = fmt.Sprintf("%s#%d", file, r.inclusions[file])
	}
	r.scopes = append(r.scopes, entered)
	return ""
}

// rootValues returns the identity of .Values, or 0 if a template is given more than Helm gives it.
func rootValues(context any) uintptr {
	objects, _ := context.(map[string]any)
	if values, is := context.(common.Values); is {
		objects = values
	}
	for name := range objects {
		if !slices.Contains(builtInObjects, name) {
			return 0
		}
	}
	if values := reflect.ValueOf(objects["Values"]); values.Kind() == reflect.Map {
		return values.Pointer()
	}
	return 0
}

func (r *rendering) leave() string {
	current := r.scopes[len(r.scopes)-1]
	r.scopes = r.scopes[:len(r.scopes)-1]
	for call, count := range current.calls {
		if _, hadMore := r.Draws[r.key(current.name, call, count+1)]; !hadMore {
			continue
		}
		for n := range count {
			r.output.Calls[r.called[r.key(current.name, call, n+1)]].Moved = true
		}
	}
	return ""
}
