package fleet

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// Backdate returns one of the cluster's ServiceAccount tokens as if it were halfway through its life.
// No API server issues a token that lives under ten minutes, which a test cannot wait out.
func (c *Cluster) Backdate(token string) (string, error) {
	parsed, err := keyutil.PrivateKeyFromFile(filepath.Join(c.dir, "tls.key"))
	if err != nil {
		return "", err
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	parts, encoding := strings.Split(token, "."), base64.RawURLEncoding
	if !ok || len(parts) != 3 {
		return "", errors.New("not a token of this cluster")
	}
	payload, err := encoding.DecodeString(parts[1])
	if err != nil {
		return "", err
	}
	var times struct{ Iat, Exp int64 }
	if err := json.Unmarshal(payload, &times); err != nil {
		return "", err
	}
	claims := strings.Replace(string(payload), fmt.Sprintf(`"iat":%d`, times.Iat), fmt.Sprintf(`"iat":%d`, 2*times.Iat-times.Exp), 1)
	signed := parts[0] + "." + encoding.EncodeToString([]byte(claims))
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return "", err
	}
	const size = 32
	return signed + "." + encoding.EncodeToString(append(r.FillBytes(make([]byte, size)), s.FillBytes(make([]byte, size))...)), nil
}
