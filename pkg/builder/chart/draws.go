package chart

import (
	"encoding/json"
	"strings"
	"time"
)

// Draws are the results of calls that differ from one render to the next. Each lies under a key: a digest of the
// template, the function, its arguments and how often it has had those before. A key finds a draw again for as long
// as the chart's input stays the same. When that changes, a draw's Home says which call is to have it.
type Draws map[string]Draw

// Draw is the result of one such call.
type Draw struct {
	Function string          `json:"function"`
	Value    json.RawMessage `json:"value"`
	// Call is a digest of the function and its arguments. A draw that is assigned with none suits any arguments.
	Call string `json:"call,omitempty"`
	// Renewed, if set, takes the place of the certificate in Value.
	Renewed string `json:"renewed,omitempty"`
	// Deferred is true of a certificate that was due already when the hub began to renew certificates.
	Deferred bool `json:"deferred,omitempty"`
	Home     Home `json:"home,omitzero"`
}

// Home says where a draw has landed.
type Home struct {
	// Places are the IDs of those that no other draw lands in, and Former those that it had before a rename.
	Places []string `json:"places,omitempty"`
	Former []string `json:"former,omitempty"`
	// Label names the first place in words, unless those are secret.
	Label string `json:"label,omitempty"`
	// File is a digest of the name of the template that made the call.
	File string `json:"file,omitempty"`
	// Hook has the events of a hook that the draw lands in.
	Hook string `json:"hook,omitempty"`
	// Shared is as in Place. Nowhere is true if the value changes no object.
	Shared  bool `json:"shared,omitempty"`
	Nowhere bool `json:"nowhere,omitempty"`
	// Idle is true if no call has the draw any more. The chart may still copy its value, by looking it up.
	Idle bool `json:"idle,omitempty"`
	// Gone is true if the chart no longer renders one of the places.
	Gone bool `json:"gone,omitempty"`
}

// Copied stands for the function of a value that the chart copies from its own Secret, and that no call here drew.
const Copied = "lookup"

// Certificate is what the functions return that make one. Both fields are in PEM.
type Certificate struct{ Cert, Key string }

// IsLegacy reports whether a draw was stored by an earlier Flotilla, which knew no homes, and has not been used since.
func (d Draw) IsLegacy() bool { return d.Call == "" && d.Function != Copied }

// Derived reports whether a draw only gives something else a new form, as the hash of a password or a certificate of
// a known authority does, or is the time. Replacing such a value in a Secret locks nobody out.
func (d Draw) Derived() bool {
	return IsHash(d.Function) || IsTime(d.Function) || strings.HasPrefix(d.Function, "genSignedCert")
}

// IsHash reports whether a function gives its arguments another form, with a random salt.
func IsHash(function string) bool {
	return function == "bcrypt" || function == "htpasswd" || function == "encryptAES"
}

// IsTime reports whether a function reads the clock.
func IsTime(function string) bool { return function == "now" || function == "ago" }

// IsText reports whether a function draws a text that could be a password. Its arguments can only set the length.
func IsText(function string) bool {
	return function == "uuidv4" || strings.HasPrefix(function, "rand") && function != "randInt"
}

// HasKey reports whether a function returns a private key, alone or with its certificate.
func HasKey(function string) bool { return strings.HasPrefix(function, "gen") }

// IsCertificate reports whether a function returns a Certificate.
func IsCertificate(function string) bool { return HasKey(function) && function != "genPrivateKey" }

// Text returns the value of a draw that is a text or, of a certificate, its PEM. Otherwise it returns "".
func (d Draw) Text() (text string) {
	if IsCertificate(d.Function) {
		return d.Certificate().Cert
	}
	_ = json.Unmarshal(d.Value, &text) // Any other value has no text.
	return text
}

// Original returns the certificate as it was drawn. It is empty if the draw is none.
func (d Draw) Original() (drawn Certificate) {
	_ = json.Unmarshal(d.Value, &drawn) // Any other value does not fit.
	return drawn
}

// Certificate returns the certificate that templates get. It is empty if the draw is none.
func (d Draw) Certificate() Certificate {
	current := d.Original()
	if d.Renewed != "" {
		current.Cert = d.Renewed
	}
	return current
}

// Current returns the value that templates get.
func (d Draw) Current() json.RawMessage {
	if d.Renewed == "" {
		return d.Value
	}
	encoded, _ := json.Marshal(d.Certificate()) // Strings always encode.
	return encoded
}

// Originals returns the value of Request.Originals.
func (d Draws) Originals() map[string]string {
	originals := map[string]string{}
	for _, draw := range d {
		if draw.Renewed != "" {
			originals[draw.Renewed] = draw.Original().Cert
		}
	}
	return originals
}

// Call is one call in a render that draws.
type Call struct {
	// Site tells the call from the others of the same input. Unlike Key, it does not depend on what those have drawn.
	Site, Key string
	// File is as in Home.
	File string
	// Draw is what the call got, and Fresh is true if that was drawn for it.
	Draw  Draw
	Fresh bool
	// Moved is true if the template once made more calls like this one, so that it may have got another's value.
	Moved bool
	// Issuer is the authority that signs the call's certificate, unless that signs itself. It is never stored,
	// because it may come from the host.
	Issuer Certificate
}

// Renewal asks for new certificates with the keys and subjects of some draws.
type Renewal struct {
	// Issuers has an entry for the key of each draw. If that is empty, the issuer is looked for among the draws.
	Issuers map[string]Certificate
	Now     time.Time
}
