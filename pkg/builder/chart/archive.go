package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits on an archive.
const (
	MaxPacked   = 16 << 20
	MaxUnpacked = 100 << 20
	maxFiles    = 20_000
)

// ErrTooLarge is the error for an archive of more than MaxPacked bytes.
var ErrTooLarge = fmt.Errorf("the archive is larger than %d MiB", MaxPacked>>20)

var digestSyntax = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Digest returns that of an archive.
func Digest(archive []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(archive)) }

// IsDigest reports whether a text has the form that Digest gives.
func IsDigest(text string) bool { return digestSyntax.MatchString(text) }

// CheckArchive returns what is wrong with an archive, without holding any of its files.
// charge, if set, is told of the bytes that are about to be unpacked, and ends the check with its error.
func CheckArchive(archive []byte, charge func(bytes int) error) error {
	if len(archive) > MaxPacked {
		return ErrTooLarge
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return errors.New("the archive is not a gzipped tar file, as `helm package` makes")
	}
	limited := &io.LimitedReader{R: unpacked, N: MaxUnpacked + 1}
	err = checkFiles(tar.NewReader(limited), charge)
	if err == nil {
		// Only the end of the stream has the checksum.
		_, err = io.Copy(io.Discard, limited)
	}
	switch {
	case limited.N == 0 || errors.Is(err, errUnpacksTooFar):
		return errUnpacksTooFar
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the archive is cut short")
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.Is(err, tar.ErrHeader):
		return fmt.Errorf("the archive is damaged: %w", err)
	}
	return err
}

var errUnpacksTooFar = fmt.Errorf("the archive unpacks to more than %d MiB", MaxUnpacked>>20)

func checkFiles(files *tar.Reader, charge func(int) error) error {
	described := false
	for count := 0; ; count++ {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && !described:
			return errors.New("the archive has no Chart.yaml in its top folder")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case count == maxFiles:
			return fmt.Errorf("the archive has more than %d files", maxFiles)
		case header.Size > MaxUnpacked:
			return errUnpacksTooFar
		}
		name := strings.ReplaceAll(header.Name, `\`, "/")
		if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
			return fmt.Errorf("the archive has the path %q, which leads outside it", header.Name)
		}
		if charge != nil {
			if err := charge(int(header.Size)); err != nil {
				return err
			}
		}
		_, inner, _ := strings.Cut(name, "/")
		described = described || inner == "Chart.yaml"
	}
}

// PartBytes is the size of each part of a stored archive but the last.
// It leaves room within what etcd takes for one value.
const PartBytes = 1 << 20

var partSyntax = regexp.MustCompile(`^([0-9a-f]{64})-([0-9]|1[0-5])$`)

// PartName returns that of the ChartPart with an index.
func PartName(digest string, index int) string {
	return strings.TrimPrefix(digest, "sha256:") + "-" + strconv.Itoa(index)
}

// DigestOfPart returns the digest that PartName was given, or "" for any other name.
func DigestOfPart(name string) string {
	if match := partSyntax.FindStringSubmatch(name); match != nil {
		return "sha256:" + match[1]
	}
	return ""
}
