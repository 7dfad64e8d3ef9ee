package health

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestAPodIsExplainedAlikeThroughoutTheKubeletsCycle(t *testing.T) {
	const exited = `{"terminated":{"exitCode":137,"reason":"OOMKilled","message":"a password"}}`
	for want, states := range map[string][]string{
		"container app cannot pull image web:2 (ImagePullBackOff)": {
			`"state":{"waiting":{"reason":"ErrImagePull"}}`, `"state":{"waiting":{"reason":"ImagePullBackOff"}}`,
		},
		"container app exits with code 137 (OOMKilled)": {
			`"state":` + exited, `"state":{"running":{}},"lastState":` + exited, `"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":` + exited,
		},
		"container app cannot start (CreateContainerConfigError): no such Secret": {
			`"state":{"waiting":{"reason":"CreateContainerConfigError","message":"no such Secret"}}`,
		},
		"": {`"state":{"waiting":{"reason":"ContainerCreating"}}`, `"ready":true,"lastState":` + exited},
	} {
		for _, state := range states {
			pod, err := manifest.Decode([]byte(`{"status":{"containerStatuses":[{"name":"app","image":"web:2",` + state + `}]}}`))
			if err != nil {
				t.Fatal(err)
			}
			if got := ExplainPod(pod, false); got != want {
				t.Errorf("%s: got %q, want %q", state, got, want)
			}
			if got := ExplainPod(pod, true); (got == "") != (want == "") || strings.Contains(got, "web:2") || strings.Contains(got, "Secret") {
				t.Errorf("%s: of a confidential pod, got %q", state, got)
			}
		}
	}
}
