package build

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

var (
	lfsPointer = regexp.MustCompile(`\Aversion https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n`)
	// sopsValue is in every file that SOPS has encrypted, whatever its format.
	sopsValue = regexp.MustCompile(`ENC\[AES256_GCM,data:[A-Za-z0-9+/=]*,iv:[A-Za-z0-9+/=]+,tag:`)
)

// checkNoStandIn refuses a file that a tool on its author's machine would replace by the real one.
// Delivered as it is, it would leave objects out, or overwrite a password with its ciphertext.
func checkNoStandIn(file string, data []byte) error {
	// PowerShell saves the output of a program as UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return files.Position{File: file}.Errorf("cannot be decoded: %w", err)
	}
	if lfsPointer.Match(text) {
		return files.Position{File: file, Line: 1}.Errorf(
			"is a pointer of Git LFS, which is not fetched; commit the file itself")
	}
	if found := sopsValue.FindIndex(text); found != nil {
		at := files.Position{File: file, Line: 1 + bytes.Count(text[:found[0]], []byte("\n"))}
		return at.Errorf("is encrypted with SOPS, which Flotilla does not decrypt; " +
			"leave the file out, and deliver the Secret with fromHost")
	}
	return nil
}
