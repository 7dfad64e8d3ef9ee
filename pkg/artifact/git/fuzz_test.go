package git

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

func FuzzPacketsAreReadAsTheyWereWritten(f *testing.F) {
	f.Add("want 0123\ndone", []byte("0000"))
	f.Add("", []byte("ffffabc"))
	f.Fuzz(func(t *testing.T, text string, after []byte) {
		if len(text) > maxPacketBytes-lengthBytes-1 || strings.Contains(text, "ERR ") {
			t.Skip()
		}
		lines := strings.Split(text, "\n")
		wire := append(appendLines(nil, lines...), after...)
		p := newPackets(bytes.NewReader(wire))
		for _, want := range lines {
			if got, err := p.line(); got != want || err != nil {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		// Of any other bytes, a packet is exactly those that follow its length.
		for {
			start := p.received + lengthBytes
			content, err := p.next()
			if err != nil {
				return
			}
			if !bytes.Equal(content, wire[start:p.received]) {
				t.Fatalf("the packet at %d is %q", start, content)
			}
		}
	})
}

func FuzzADeltaGivesWhatItSaysOrNothing(f *testing.F) {
	f.Add([]byte("hello"), uint16(1), uint16(3), []byte("\x90\x05\x04 you"))
	f.Fuzz(func(t *testing.T, base []byte, start, length uint16, added []byte) {
		apply := func(size int, instructions []byte) ([]byte, error) {
			header := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(base))), uint64(size))
			d, err := parseDelta(0, append(header, instructions...))
			if err != nil {
				t.Fatal(err)
			}
			return d.apply(base)
		}
		if got, err := apply(int(length), added); err == nil && len(got) != int(length) {
			t.Fatalf("it says %d bytes, and gives %d", length, len(got))
		}
		if length == 0 || len(added) == 0 || len(added) > 0x7f {
			return
		}
		// The first instruction copies, with two bytes each for start and length. The second adds.
		instructions := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte{0xb3}, start), length)
		instructions = append(append(instructions, byte(len(added))), added...)
		got, err := apply(int(length)+len(added), instructions)
		end := int(start) + int(length)
		if end > len(base) {
			wantError(t, err, "does not fit")
		} else if want := string(base[start:end]) + string(added); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func FuzzAFolderHasWhatItsListingNamesAndNoWayOut(f *testing.F) {
	blob, inner := idOf(typeBlob, "hello"), listing("100644", "b", idOf(typeBlob, "hello"))
	f.Add(listing("100755", "a", blob) + listing("40000", "d", idOf(typeTree, inner)) + listing("120000", "l", blob))
	f.Add(listing("160000", "..", blob))
	entrySyntax := regexp.MustCompile(`^[0-7]+ ([^\x00]*)\x00`)
	f.Fuzz(func(t *testing.T, top string) {
		fetched, err := unpack(packOf(top, whole(typeBlob, "hello"), whole(typeTree, inner)))
		if err != nil {
			wantFault(t, err, "")
			return
		}
		count := 0
		for rest := top; rest != ""; count++ {
			head := entrySyntax.FindStringSubmatch(rest)
			if head == nil {
				t.Fatalf("%q passes for an entry", rest)
			}
			name, id := head[1], rest[len(head[0]):][:len(blob)]
			node := fetched.Tree.Child(name)
			if node == nil || name == ".." || strings.Contains(name, "/") || string(node.ID[:len(id)]) != id {
				t.Fatalf("the entry %q became %+v", name, node)
			}
			if node.Kind == tree.Oversized {
				t.Fatalf("the pack lacks %q, and passes", name)
			}
			rest = rest[len(head[0])+len(id):]
		}
		if len(fetched.Tree.Entries) != count {
			t.Fatalf("%d entries became %d", count, len(fetched.Tree.Entries))
		}
	})
}

func expectSafeLine(t *testing.T, text string) {
	t.Helper()
	if len(text) > 256 || !utf8.ValidString(text) || strings.ContainsFunc(text, message.Unsafe) {
		t.Fatalf("a status could not hold %q", text)
	}
}

func FuzzNoTextOfACommitChangesItsTreeOrHarmsAStatus(f *testing.F) {
	f.Add("Ann <a@example.com> 1700000000 +0100", "Fix it\n\ntree 0000\nparent 1111")
	f.Add("\x1b[2J <> 99999999999999 x", "\u202e")
	f.Fuzz(func(t *testing.T, person, text string) {
		top, parent := idOf(typeTree, ""), idOf(typeCommit, "")
		// Git goes on with a header in lines that begin with a space.
		person = strings.ReplaceAll(person, "\n", "\n ")
		data := fmt.Appendf(nil, "tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n%s", top, parent, person, text)
		c := parseCommit(data)
		if c.tree != top || len(c.parents) != 1 || c.parents[0] != parent {
			t.Fatalf("it is read as %+v", c)
		}
		for _, c := range []commit{c, parseCommit([]byte(text))} {
			expectSafeLine(t, c.author)
			expectSafeLine(t, c.subject)
			if _, err := c.time.MarshalJSON(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// recording is a server that says the same whatever it is asked.
type recording struct{ hello, answer []byte }

func (r recording) connect(context.Context) (conversation, error) { return r, nil }
func (r recording) secrets() []string                             { return nil }
func (r recording) greeting() io.Reader                           { return bytes.NewReader(r.hello) }
func (r recording) ask([]byte, bool) (io.Reader, error)           { return bytes.NewReader(r.answer), nil }
func (r recording) close(err error) error                         { return err }

func FuzzARefResolvesOnlyToACommitThatTheServerNamed(f *testing.F) {
	a, b := idOf(typeCommit, "a").String(), idOf(typeCommit, "b").String()
	f.Add("version 2\nls-refs\nfetch=shallow", a+" HEAD symref-target:refs/heads/main\n"+a+" refs/tags/v1.0.0 peeled:"+b)
	f.Add(a+" HEAD\x00symref=HEAD:refs/heads/main\n"+a+" refs/tags/v1.0.0\n"+b+" refs/tags/v1.0.0^{}", "")
	f.Fuzz(func(t *testing.T, hello, answer string) {
		packed := func(text string) []byte { return append(appendLines(nil, strings.Split(text, "\n")...), flush...) }
		remote := &Remote{options: checkout.DefaultOptions(), transport: recording{packed(hello), packed(answer)}}
		for _, wanted := range []checkout.Ref{{}, {Tag: "v1.0.0"}, {Name: "main"}, {Version: "1.x"}} {
			target, err := remote.Resolve(t.Context(), wanted)
			if err != nil {
				continue
			}
			expectSafeLine(t, target.Name)
			if !checkout.IsCommit(target.ID) || !strings.Contains(strings.ToLower(hello+" "+answer), target.ID) {
				t.Fatalf("%+v resolves to %+v", wanted, target)
			}
		}
	})
}

// The judge is the rule of OpenSSH: in a pattern only * and ? are special, and one with ! before it rules a host out.
func FuzzKnownHostsNameAServerAsOpenSSHDoes(f *testing.F) {
	f.Add("*.example.com,!old.example.com")
	f.Add("[git.example.com]:22?2")
	f.Add(`gi\t.example.com`)
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		f.Fatal(err)
	}
	plain := regexp.MustCompile(`^[!-~]+$`)
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	f.Fuzz(func(t *testing.T, patterns string) {
		if !plain.MatchString(patterns) || strings.ContainsAny(patterns, "#@|") {
			t.Skip()
		}
		line := append([]byte(patterns+" "), ssh.MarshalAuthorizedKey(key)...)
		for address, name := range map[string]string{
			"git.example.com:22": "git.example.com", "git.example.com:2222": "[git.example.com]:2222",
		} {
			named, ruledOut := false, false
			for pattern := range strings.SplitSeq(patterns, ",") {
				pattern, isException := strings.CutPrefix(pattern, "!")
				judge := regexp.MustCompile("(?i)^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$")
				named = named || judge.MatchString(name)
				ruledOut = ruledOut || isException && judge.MatchString(name)
			}
			if _, err := parseKnownHost(line, address); (err == nil) != (named && !ruledOut) {
				t.Fatalf("for %s: %v", address, err)
			}
		}
	})
}
