package helm

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

const (
	// letters has none that a checksum has, so a made-up text is never found in one by chance.
	// It has both cases, so that it shows if a template changes them.
	letters = "gHiJkLmNoPqRsTuVwXyZ"
	digits  = "0123456789"
)

// probe gives each call of a render one of two made-up values, which differ in every character.
type probe struct {
	// changed has the sites that get their second value.
	changed map[string]bool
	// calls are those that have two values, in their order.
	calls []probedCall
	seen  map[string]bool
}

type probedCall struct {
	site, function string
	// text is the call's value, if that is a text that could be a password.
	text string
}

func (p *probe) value(site, function string, arguments []reflect.Value) json.RawMessage {
	if value, follows := madeFromArguments(function, arguments); follows {
		return encode(value)
	}
	value := madeUp(site, function, arguments, p.changed[site])
	if !p.seen[site] {
		p.seen[site] = true
		call := probedCall{site: site, function: function}
		if chart.IsText(function) {
			call.text = value.(string)
		}
		p.calls = append(p.calls, call)
	}
	return encode(value)
}

// madeFromArguments returns the value of a call that passes on what other calls have drawn. Those then count as
// landing where it does.
func madeFromArguments(function string, arguments []reflect.Value) (_ any, follows bool) {
	switch {
	case function == "buildCustomCert":
		return chart.Certificate{Cert: arguments[0].String(), Key: arguments[1].String()}, true
	case function == "decryptAES" || chart.IsHash(function):
		return digest(fmt.Sprint(arguments)), true
	}
	return nil, false
}

// madeUp returns a value of the type and the length that the call would give. It is the same in every render.
func madeUp(site, function string, arguments []reflect.Value, second bool) any {
	shift := 0
	if second {
		shift = 1
	}
	source := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(site)))) //nolint:gosec // These values are no secrets.
	text := func(alphabet string, length int) string {
		made := make([]byte, max(0, length))
		for i := range made {
			made[i] = alphabet[(source.IntN(len(alphabet))+shift)%len(alphabet)]
		}
		return string(made)
	}
	const keyLength = 32
	switch function {
	case "randAlpha", "randAlphaNum", "randAscii":
		return text(letters, int(arguments[0].Int()))
	case "randNumeric":
		return text(digits, int(arguments[0].Int()))
	case "randBytes":
		return base64.StdEncoding.EncodeToString([]byte(text(letters, int(arguments[0].Int()))))
	case "uuidv4":
		return fmt.Sprintf("%s-%s-4%s-8%s-%s",
			text(digits, 8), text(digits, 4), text(digits, 3), text(digits, 3), text(digits, 12))
	case "randInt":
		return arguments[shift].Int() - int64(shift)
	case "shuffle":
		characters := []rune(arguments[0].String())
		if second {
			slices.Reverse(characters)
		}
		return string(characters)
	case "now":
		return time.Date(2000+shift, time.Month(1+shift), 1+shift, shift, shift, shift, shift, time.UTC)
	case "ago":
		return (time.Duration(1+shift) * time.Hour).String()
	case "genPrivateKey":
		return text(letters, keyLength)
	}
	made := chart.Certificate{Cert: text(letters, keyLength), Key: text(letters, keyLength)}
	if strings.HasSuffix(function, "WithKey") {
		made.Key = arguments[len(arguments)-1].String()
	}
	return made
}
