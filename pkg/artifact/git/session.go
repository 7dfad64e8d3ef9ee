package git

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// agent is how the client names itself. Some servers serve only what begins with "git/".
const agent = "git/flotilla"

// session speaks Git's protocol in one conversation, in the version that the server has chosen.
type session struct {
	ctx          context.Context
	conversation conversation
	pace         *checkout.Pace
	limits       checkout.Limits

	greeting *packets
	version2 bool
	// capabilities has those of version 0, or the features of the command fetch in version 2.
	capabilities []string
	// firstRef is the line with which a server of version 0 has begun its list of refs.
	firstRef string
}

// readCapabilities reads the start of the greeting.
func (s *session) readCapabilities() error {
	s.greeting = newPackets(s.pace.Reader(s.conversation.greeting()))
	line, err := s.greeting.line()
	if strings.HasPrefix(line, "# service=") {
		// Over HTTP, this line and a flush come first.
		_, err = s.greeting.line()
		if err == nil {
			line, err = s.greeting.line()
		}
	}
	if err != nil {
		return err
	}
	s.version2 = line == "version 2"
	if s.version2 {
		err = s.eachLine(s.greeting, s.noteCapability)
	} else {
		ref, capabilities, _ := strings.Cut(line, "\x00")
		s.firstRef = ref
		s.capabilities = strings.Fields(capabilities)
	}
	if s.can("object-format=sha256") {
		return checkout.Faultf("the repository names its objects by SHA-256, and only SHA-1 is supported")
	}
	return err
}

func (s *session) noteCapability(line string) {
	const most = 256
	if len(s.capabilities) < most {
		s.capabilities = append(s.capabilities, strings.Fields(strings.TrimPrefix(line, "fetch="))...)
	}
}

func (s *session) can(capability string) bool { return slices.Contains(s.capabilities, capability) }

// eachLine reads the lines of a list up to its end.
func (s *session) eachLine(list *packets, take func(line string)) error {
	for list.received <= s.limits.Refs {
		line, err := list.line()
		if err != nil || line == "" {
			return err
		}
		take(line)
	}
	return checkout.Faultf("the list of its branches and tags is larger than %d MiB", s.limits.Refs>>20)
}

// command sends a command of version 2.
func (s *session) command(name string, arguments ...string) (*packets, error) {
	request := append(appendLines(nil, "command="+name), delimiter...)
	return s.ask(append(appendLines(request, arguments...), flush...))
}

func (s *session) ask(request []byte) (*packets, error) {
	answer, err := s.conversation.ask(request, s.version2)
	if err != nil {
		return nil, err
	}
	return newPackets(s.pace.Reader(answer)), nil
}

// ref is a branch, a tag or another name that a server has for an object.
type ref struct {
	name, object string
	// commit is the object, or what that stands for if it is an annotated tag.
	commit string
	// branch is, for HEAD, the name of the default branch.
	branch string
}

// eachRef goes through the refs with some prefixes, and maybe others. A ref may come twice, and the second time counts.
func (s *session) eachRef(prefixes []string, take func(ref)) error {
	if !s.version2 {
		return s.eachAdvertisedRef(take)
	}
	arguments := []string{"peel", "symrefs"}
	for _, prefix := range prefixes {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	answer, err := s.command("ls-refs", arguments...)
	if err != nil {
		return err
	}
	return s.eachLine(answer, func(line string) {
		fields := strings.Split(line, " ")
		if len(fields) < 2 {
			return
		}
		attributes := fields[2:]
		commit := cmp.Or(valueOf(attributes, "peeled:"), fields[0])
		take(ref{name: fields[1], object: fields[0], commit: commit, branch: valueOf(attributes, "symref-target:")})
	})
}

// eachAdvertisedRef reads the rest of the greeting of version 0, which has all refs.
func (s *session) eachAdvertisedRef(take func(ref)) error {
	if s.firstRef == "" {
		// The repository is empty.
		return nil
	}
	var last ref
	takeLine := func(line string) {
		object, name, _ := strings.Cut(line, " ")
		if name == last.name+"^{}" {
			last.commit = object
		} else {
			last = ref{name: name, object: object, commit: object}
		}
		if name == "HEAD" {
			last.branch = valueOf(s.capabilities, "symref=HEAD:")
		}
		take(last)
	}
	takeLine(s.firstRef)
	return s.eachLine(s.greeting, takeLine)
}

// valueOf returns the rest of the first word that has a prefix.
func valueOf(words []string, prefix string) string {
	for _, word := range words {
		if value, found := strings.CutPrefix(word, prefix); found {
			return value
		}
	}
	return ""
}
