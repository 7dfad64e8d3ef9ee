package release

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/draws"
)

// Many charts keep a password by looking up the Secret that they render themselves. This file deals with those.

func questionFor(secret manifest.ID) string {
	return chart.Question{APIVersion: "v1", Kind: secret.Kind, Namespace: secret.Namespace, Name: secret.Name}.Key()
}

// ownAnswers returns, decoded, what the chart has found under the keys of the Secrets that it renders.
func (r *rendering) ownAnswers() map[secretKey]string {
	found := map[secretKey]string{}
	if len(r.release.State.Answers) == 0 {
		return found
	}
	for at := range secretValues(r.output.Documents, r.in.Namespace) {
		answer := r.release.State.Answers[questionFor(at.secret)]
		value := gjson.GetBytes(answer, "data."+gjson.Escape(at.key))
		if value.Exists() && !r.in.Omitted.Has(at.secret) {
			found[at] = decoded(value.Str)
		}
	}
	return found
}

// copies returns the values that the chart takes over from its own Secrets.
func (r *rendering) copies(isSecret func(label string) bool) (copies []draws.Copy) {
	found := r.ownAnswers()
	if len(found) == 0 {
		return nil
	}
	// A value that the render with stand-ins has too does not come from the lookup.
	rendered, shown := secretValues(r.output.Documents, r.in.Namespace), secretValues(r.release.Shown, r.in.Namespace)
	for at, value := range found {
		if value == "" || rendered[at] != value || shown[at] == value {
			continue
		}
		c := draws.Copy{Place: at.place(r.in.Namespace), Text: value}
		if label := "the key " + at.key + " of Secret " + at.secret.Name; !isSecret(label) {
			c.Label = label
		}
		copies = append(copies, c)
	}
	return copies
}

// hideReseededSecrets keeps the chart from finding its own Secrets as they were before a reseed, or it would keep its
// passwords. The member may have them so for several edits, as while a hook fails.
func (r *rendering) hideReseededSecrets(ctx context.Context) error {
	state := &r.release.State
	if !r.isReseeded() && (len(state.Reseeded) == 0 || state.Input == r.was.Input) {
		return nil
	}
	hidden := map[manifest.ID]bool{}
	var digests []string
	for at := range r.ownAnswers() {
		data := gjson.GetBytes(state.Answers[questionFor(at.secret)], "data").Raw
		digest := fmt.Sprintf("%.8x", sha256.Sum256([]byte(data)))
		if !hidden[at.secret] && (r.isReseeded() || slices.Contains(state.Reseeded, digest)) {
			hidden[at.secret] = true
			digests = append(digests, digest)
		}
	}
	slices.Sort(digests)
	state.Reseeded = digests
	if len(hidden) == 0 {
		return nil
	}
	state.Answers = maps.Clone(state.Answers)
	for secret := range hidden {
		state.Answers[questionFor(secret)] = nothing
	}
	if err := r.render(ctx); !isRefusal(err) {
		return err
	}
	return r.answerAsInstalled(ctx, hidden)
}

// answerAsInstalled is for a chart that refuses an upgrade unless it finds its Secrets. It lets the chart find those
// that an install would make now.
func (r *rendering) answerAsInstalled(ctx context.Context, secrets map[manifest.ID]bool) error {
	upgrade := r.request.Upgrade
	r.request.Upgrade = false
	err := r.render(ctx)
	r.request.Upgrade = upgrade
	if err != nil {
		return err
	}
	values := secretValues(r.output.Documents, r.in.Namespace)
	for id := range secrets {
		secret := corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: id.Kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name},
			Data:       map[string][]byte{},
		}
		for at, value := range values {
			if at.secret == id {
				secret.Data[at.key] = []byte(value)
			}
		}
		r.release.State.Answers[questionFor(id)], err = json.Marshal(secret)
		if err != nil {
			return err
		}
	}
	return r.render(ctx)
}
