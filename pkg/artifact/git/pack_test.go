package git

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

func idOf(t objectType, data string) objectID {
	sum := newObjectHash(t, int64(len(data)))
	sum.Write([]byte(data))
	return objectID(sum.Sum(nil))
}

// entry returns an entry of a pack that claims a size. base is the ID that follows the header of a delta.
func entry(t objectType, size int, base []byte, data string) []byte {
	header := binary.AppendUvarint([]byte{0x80 | byte(t)<<4 | byte(size&15)}, uint64(size>>4))
	packed := bytes.NewBuffer(append(header, base...))
	writer := zlib.NewWriter(packed)
	_, _ = writer.Write([]byte(data))
	writer.Close()
	return packed.Bytes()
}

func whole(t objectType, data string) []byte { return entry(t, len(data), nil, data) }

func deltaOf(base, instructions string) []byte {
	id := idOf(typeBlob, base)
	return entry(typeIDDelta, len(instructions), id[:], instructions)
}

func listing(mode, name string, id objectID) string {
	return mode + " " + name + "\x00" + string(id[:])
}

// packOf returns a pack with a commit of a top folder, and the ID of that commit.
func packOf(top string, entries ...[]byte) ([]byte, string) {
	commit := "tree " + idOf(typeTree, top).String() + "\n\nSubject"
	entries = append(entries, whole(typeCommit, commit), whole(typeTree, top))
	data := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(entries)))
	data = append(data, slices.Concat(entries...)...)
	sum := sha1.Sum(data)
	return append(data, sum[:]...), idOf(typeCommit, commit).String()
}

// unpack reads a pack that comes in small packets.
func unpack(data []byte, commit string) (*checkout.Checkout, error) {
	var answer []byte
	for chunk := range slices.Chunk(data, 37) {
		answer = fmt.Appendf(answer, "%04x\x01%s", len(chunk)+5, chunk)
	}
	limits := checkout.DefaultLimits()
	p := newPack(limits, nil, false)
	if err := p.read(context.Background(), newPackStream(newPackets(bytes.NewReader(answer)), nil, limits)); err != nil {
		return nil, err
	}
	fetched := &checkout.Checkout{ID: commit}
	return fetched, fill(fetched, p)
}

// soundPack has a delta that comes before its base.
func soundPack() ([]byte, string) {
	top := listing("100644", "a", idOf(typeBlob, "hello you"))
	return packOf(top, deltaOf("hello", "\x05\x09\x90\x05\x04 you"), whole(typeBlob, "hello"))
}

func TestNoPartOfAPackPassesForTheWhole(t *testing.T) {
	data, commit := soundPack()
	fetched, err := unpack(data, commit)
	if err != nil || filesOf(t, fetched.Tree)["a"] != "hello you" {
		t.Fatalf("got %+v, %v", fetched, err)
	}
	for i := range data {
		_, err := unpack(data[:i], commit)
		wantFault(t, err, "cut short")
		changed := bytes.Clone(data)
		changed[i] ^= 0x41
		_, err = unpack(changed, commit)
		wantFault(t, err, "")
	}
}

func TestAPackThatLiesIsRefused(t *testing.T) {
	blob := whole(typeBlob, "hello")
	file := func(name string) string { return listing("100644", name, idOf(typeBlob, "hello")) }
	// Ten folders of ten entries each stand for ten billion files.
	bomb, bombEntries := file("a"), [][]byte{blob}
	for range 10 {
		bombEntries = append(bombEntries, whole(typeTree, bomb))
		inner := idOf(typeTree, bomb)
		bomb = ""
		for i := range 10 {
			bomb += listing("40000", fmt.Sprint(i), inner)
		}
	}
	for name, c := range map[string]struct {
		top     string
		entries [][]byte
		want    string
	}{
		"smaller than it is":    {file("a"), [][]byte{entry(typeBlob, 2, nil, "hello")}, "another size than it says"},
		"larger than it is":     {file("a"), [][]byte{entry(typeBlob, 500<<20, nil, "hello")}, "another size than it says"},
		"larger than the limit": {file("a"), [][]byte{entry(typeBlob, 1<<40, nil, "hello")}, "unpacks to more than 1024 MiB"},
		"other content":         {file("a"), [][]byte{whole(typeBlob, "other")}, "lacks an object"},
		"no base":               {file("a"), [][]byte{blob, deltaOf("gone", "\x04\x01\x01a")}, "lacks an object"},
		"copy past the base":    {file("a"), [][]byte{blob, deltaOf("hello", "\x05\x09\x90\x09")}, "does not fit its base"},
		"delta too short":       {file("a"), [][]byte{blob, deltaOf("hello", "\x05\x09\x90\x05")}, "does not fit its base"},
		"name that climbs":      {file(".."), [][]byte{blob}, "which no disk could hold"},
		"name with a slash":     {file("a/b"), [][]byte{blob}, "which no disk could hold"},
		"name twice":            {file("a") + file("a"), [][]byte{blob}, `the name "a" twice`},
		"file as a folder":      {listing("40000", "a", idOf(typeBlob, "hello")), [][]byte{blob}, "listing is malformed"},
		"folders in folders":    {bomb, bombEntries, "more than 250000 files"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := unpack(packOf(c.top, c.entries...))
			wantFault(t, err, c.want)
		})
	}
}

func TestAFetchThatIsCutShortGivesNoTree(t *testing.T) {
	t.Parallel()
	// The smaller pack is cut in its first packet, and the larger in a later one.
	for _, lines := range []int{1, 50_000} {
		expectCutShort(t, sources.Files{"a": numbered("key", lines)})
	}
}

func expectCutShort(t *testing.T, files sources.Files) {
	t.Helper()
	f := newFixture(t)
	target := checkout.Target{ID: f.commit(files)}
	f.server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()-100])
	})
	_, err := f.remote().Fetch(t.Context(), target, nil)
	wantFault(t, err, "the fetch was cut short")
}

func FuzzPack(f *testing.F) {
	data, commit := soundPack()
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		fetched, err := unpack(data, commit)
		if err == nil && fetched.Tree.Find("a") == nil {
			t.Error("the commit has lost its file")
		}
	})
}
