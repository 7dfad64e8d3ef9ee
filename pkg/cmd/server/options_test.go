package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestWrongFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--data-dir=d":                  "",
		"--etcd-servers=e":              "",
		"":                              "exactly one of",
		"--data-dir=d --etcd-servers=e": "exactly one of",
		"--data-dir=d --etcd-cafile=f":  "need --etcd-servers",
		"--data-dir=d --etcd-compaction-interval=0":      "--etcd-compaction-interval",
		"--data-dir=d --namespace=A":                     "--namespace",
		"--data-dir=d --hub-name=a/b":                    "--hub-name",
		"--data-dir=d --tls-cert-file=f":                 "--tls-private-key-file",
		"--data-dir=d --apiservice=":                     "--apiservice",
		"--data-dir=d --member-inflight=0":               "--member-inflight",
		"--data-dir=d --member-probe-interval=0":         "--member-probe-interval",
		"--data-dir=d --disable-admission-plugins=Guard": "is unknown",
	} {
		o, flags := NewOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
		o.AddFlags(flags)
		must(t, flags.Parse(strings.Fields(args)))
		if err := o.Validate(); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTheHubsNameComesFromTheFlagThenTheRecordThenTheHost(t *testing.T) {
	host := fake.NewClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "uid"}})
	for _, start := range []struct{ flag, want string }{{"", "uid"}, {"blue", "blue"}, {"", "blue"}} {
		name, err := recordHubName(t.Context(), host, "ns", start.flag)
		must(t, err)
		record, err := host.CoreV1().ConfigMaps("ns").Get(t.Context(), hubConfigMap, metav1.GetOptions{})
		must(t, err)
		if name != start.want || record.Data[hubNameKey] != start.want {
			t.Errorf("%+v: the name is %q, and the record %v", start, name, record.Data)
		}
	}
}
