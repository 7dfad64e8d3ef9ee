package apiserver

import (
	"errors"
	"fmt"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// withQueries lets the options of subresources be read from a URL's query.
func withQueries(s *runtime.Scheme) *runtime.Scheme {
	tree := func(in, out any, _ conversion.Scope) error {
		out.(*v1alpha1.TreeOptions).Member = in.(*url.Values).Get("member")
		return nil
	}
	log := func(in, out any, _ conversion.Scope) error {
		return readLogOptions(*in.(*url.Values), out.(*v1alpha1.LogOptions))
	}
	utilruntime.Must(s.AddConversionFunc((*url.Values)(nil), (*v1alpha1.TreeOptions)(nil), tree))
	utilruntime.Must(s.AddConversionFunc((*url.Values)(nil), (*v1alpha1.LogOptions)(nil), log))
	return s
}

func readLogOptions(query url.Values, o *v1alpha1.LogOptions) error {
	o.Member = query.Get("member")
	o.Pod = query.Get("pod")
	o.PodNamespace = query.Get("podNamespace")
	o.Container = query.Get("container")
	return errors.Join(
		readParameter(query, "follow", &o.Follow, runtime.Convert_Slice_string_To_bool),
		readParameter(query, "previous", &o.Previous, runtime.Convert_Slice_string_To_bool),
		readParameter(query, "timestamps", &o.Timestamps, runtime.Convert_Slice_string_To_bool),
		readParameter(query, "sinceSeconds", &o.SinceSeconds, runtime.Convert_Slice_string_To_Pointer_int64),
		readParameter(query, "sinceTime", &o.SinceTime, metav1.Convert_Slice_string_To_Pointer_v1_Time),
		readParameter(query, "tailLines", &o.TailLines, runtime.Convert_Slice_string_To_Pointer_int64),
		readParameter(query, "limitBytes", &o.LimitBytes, runtime.Convert_Slice_string_To_Pointer_int64),
	)
}

// readParameter takes one that is empty for one that is absent, as the generated clients send a time that is not set.
func readParameter[Value any](
	query url.Values, name string, into *Value, convert func(*[]string, *Value, conversion.Scope) error,
) error {
	if values := query[name]; query.Get(name) != "" {
		if err := convert(&values, into, nil); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
