package release

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/draws"
)

// secretKey is one value of one Secret.
type secretKey struct {
	secret manifest.ID
	key    string
}

func (k secretKey) compare(other secretKey) int {
	return cmp.Or(k.secret.Compare(other.secret), cmp.Compare(k.key, other.key))
}

// place returns the ID by which draws know the key.
func (k secretKey) place(releaseNamespace string) string {
	return chart.PlaceID(k.secret, releaseNamespace, k.key)
}

func idOf(document chart.Document, namespace string) manifest.ID {
	fields := gjson.GetManyBytes(document.JSON, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	kind := schema.FromAPIVersionAndKind(fields[0].Str, fields[1].Str)
	return manifest.ID{
		Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(fields[2].Str, namespace), Name: fields[3].Str,
	}
}

// secretValues returns, decoded, all values of the Secrets among some documents, and of those in their Lists.
func secretValues(documents []chart.Document, namespace string) map[secretKey]string {
	values := map[secretKey]string{}
	add := func(kind schema.GroupKind, object gjson.Result) {
		if kind != manifest.Secret {
			return
		}
		metadata := object.Get("metadata")
		id := manifest.ID{
			Kind: kind.Kind, Namespace: cmp.Or(metadata.Get("namespace").Str, namespace), Name: metadata.Get("name").Str,
		}
		for key, value := range object.Get("data").Map() {
			values[secretKey{id, key}] = decoded(value.Str)
		}
		for key, value := range object.Get("stringData").Map() {
			values[secretKey{id, key}] = value.Str
		}
	}
	for _, document := range documents {
		manifest.Each(document.JSON, add)
	}
	return values
}

func decoded(text string) string {
	value, _ := base64.StdEncoding.DecodeString(text) // The member refuses a Secret that does not decode.
	return string(value)
}

// readSecrets returns what the member has under the keys of the Secrets among some documents.
// It passes over one that an override leaves out, because the member may well have its own under that name.
func (r *Renderer) readSecrets(
	ctx context.Context, in *template.ChartInput, documents []chart.Document,
) (map[secretKey]draws.Live, error) {
	live := map[secretKey]draws.Live{}
	secrets := map[manifest.ID]*member.Object{}
	for at := range secretValues(documents, in.Namespace) {
		secret, read := secrets[at.secret]
		if !read && r.mayRead(at.secret) && !in.Omitted.Has(at.secret) {
			var err error
			secret, err = r.handle(member.Secrets, at.secret.Namespace, at.secret.Name).Get(ctx)
			if err != nil && quotes(at.secret.String(), documents) {
				return nil, errors.New("reading one of its Secrets fails; " + Withheld)
			} else if err != nil {
				return nil, fmt.Errorf("reading %s: %w", at.secret, err)
			}
			secrets[at.secret] = secret
		}
		if secret != nil {
			isOurs := secret.Hub == r.Cluster.Hub() && secret.Owner == r.Turn.Owner
			value := gjson.Get(secret.Raw, "data."+gjson.Escape(at.key)).Str
			live[at] = draws.Live{Value: decoded(value), Trusted: isOurs || r.Adopts || r.Recovered}
		}
	}
	return live, nil
}

// mayRead is false of an object that delivery is going to refuse anyway.
func (r *Renderer) mayRead(id manifest.ID) bool {
	return id.Name != "" && (!r.Turn.Owner.Namespaced() || id.Namespace == r.Turn.Owner.Namespace)
}
