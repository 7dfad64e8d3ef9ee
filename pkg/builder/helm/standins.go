package helm

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// standIn returns a value of the type and, where a template may care, the length that the call would give.
func standIn(function string, arguments []reflect.Value) json.RawMessage {
	const text = "(drawn for each member)"
	switch function {
	case "randAlpha", "randAlphaNum", "randAscii":
		return encode(strings.Repeat("x", max(0, int(arguments[0].Int()))))
	case "randNumeric":
		return encode(strings.Repeat("0", max(0, int(arguments[0].Int()))))
	case "randBytes":
		return encode(make([]byte, max(0, arguments[0].Int())))
	case "randInt", "shuffle":
		return encode(arguments[0].Interface())
	case "uuidv4":
		return encode("00000000-0000-4000-8000-000000000000")
	case "now":
		return encode(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))
	case "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
		"genSignedCert", "genSignedCertWithKey", "buildCustomCert":
		return encode(map[string]string{"Cert": text, "Key": text})
	}
	return encode(text)
}
