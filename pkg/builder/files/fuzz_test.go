package files

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubeyaml "sigs.k8s.io/yaml"
)

var errNoMap = errors.New("a document is no map, and so no manifest")

func valuesOf(data []byte) ([]any, error) {
	documents, err := Parse("a.yaml", data)
	var values []any
	for _, document := range documents {
		value, valueErr := document.Value()
		err = errors.Join(err, valueErr)
		if _, isMap := value.(map[string]any); !isMap {
			err = errors.Join(err, errNoMap)
		}
		values = append(values, value)
	}
	return values, err
}

func valuesForKubectl(data []byte) (values []any, _ error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		var value any
		if err == nil {
			text, err = kubeyaml.YAMLToJSONStrict(text)
		}
		if err == nil {
			err = kubejson.Unmarshal(text, &value)
		}
		if err != nil {
			return nil, err
		}
		switch value.(type) {
		case nil:
		case map[string]any:
			values = append(values, value)
		default:
			return nil, errNoMap
		}
	}
}

func FuzzAFileHasTheDocumentsThatKubectlFinds(f *testing.F) {
	f.Add("a: 1\n---\n# nothing\n---\nb: |\n  text\n  ---\nc: [yes, 0o7]\n")
	f.Add("---\na: &x {b: 1}\nc: *x\n...\n--- # next\nd: '2'\n")
	f.Add("~\n---\nb: 2\n")
	f.Fuzz(func(t *testing.T, text string) {
		// Flotilla mends line ends, byte order marks and Helm's preamble on purpose, and reads JSON as JSON.
		text += "\n"
		isMended := strings.ContainsAny(text, "\r\uFEFF\uFFFD") || helmPreamble.MatchString(text)
		if isMended || strings.HasPrefix(strings.TrimSpace(text), "{") {
			t.Skip()
		}
		got, err := valuesOf([]byte(text))
		want, judgeErr := valuesForKubectl([]byte(text))
		if err != nil || judgeErr != nil {
			return
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("(-kubectl +ours):\n%s", diff)
		}
		fromWindows, err := valuesOf([]byte("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")))
		if diff := cmp.Diff(got, fromWindows); err != nil || diff != "" {
			t.Fatalf("saved on Windows, it gives %v %s", err, diff)
		}
	})
}
