package git

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// packRequest asks for the objects of a commit.
type packRequest struct {
	want string
	// depth is how many generations are wanted, counting the commit itself.
	depth int
	// have, if set, is a commit whose objects the server may leave out.
	have string
	// onlyCommits is true if no files are needed, and have stands for all its ancestors too.
	// Otherwise the client holds the files of have, and nothing of its history.
	onlyCommits bool
}

// buildsOnHeld reports whether the pack may have deltas against objects that it leaves out.
func (r packRequest) buildsOnHeld() bool { return r.have != "" && !r.onlyCommits }

// wishes returns the lines that are the same in both versions of the protocol.
func (r packRequest) wishes(canFilter bool) []string {
	var lines []string
	if r.buildsOnHeld() {
		lines = append(lines, "shallow "+r.have)
	}
	lines = append(lines, "deepen "+strconv.Itoa(r.depth))
	if r.onlyCommits && canFilter {
		lines = append(lines, "filter tree:0")
	}
	return lines
}

// haves returns the lines that end a request. There is only one round, since there is at most one commit to offer.
func (r packRequest) haves() []string {
	if r.have == "" {
		return []string{"done"}
	}
	return []string{"have " + r.have, "done"}
}

func (r packRequest) features() []string {
	features := []string{"ofs-delta", "no-progress"}
	if r.buildsOnHeld() {
		// Without this, Git does not look at the files of a commit that is no parent of the wanted one, and sends all.
		features = append(features, "thin-pack")
	}
	return features
}

// requestPack returns the stream of a pack, and the commits at which the server has cut the history off.
func (s *session) requestPack(request packRequest) (*packStream, map[string]bool, error) {
	if !s.version2 && s.firstRef == "" {
		return nil, nil, checkout.Faultf("the repository is empty")
	}
	if !s.can("shallow") {
		return nil, nil, errors.New("the server cannot send a commit without its whole history")
	}
	send := s.requestInVersion0
	if s.version2 {
		send = s.requestInVersion2
	}
	answer, err := send(request)
	if err != nil {
		return nil, nil, err
	}
	stream, cutOff, err := s.skipToPack(answer)
	if said, ok := errors.AsType[*serverError](err); ok && said.lacksObject() {
		return nil, nil, s.noSuchCommit(request.want)
	}
	return stream, cutOff, err
}

// ErrNoCommit is the cause of a fault if the server would give out any commit that it has, and lacks this one.
var ErrNoCommit = errors.New("the repository has no commit")

func (s *session) noSuchCommit(commit string) error {
	if s.version2 {
		return checkout.Faultf("%w %s", ErrNoCommit, commit)
	}
	return checkout.Faultf(
		"the repository has no commit %s, or its server gives out only the tips of branches and tags", commit)
}

func (s *session) requestInVersion2(request packRequest) (*packets, error) {
	want := []string{"want " + request.want}
	arguments := slices.Concat(request.features(), want, request.wishes(s.can("filter")), request.haves())
	return s.command("fetch", arguments...)
}

func (s *session) requestInVersion0(request packRequest) (*packets, error) {
	// Such a server may give out only what its refs name, and that of an annotated tag is not the commit.
	want := request.want
	err := s.eachAdvertisedRef(func(offered ref) {
		if offered.commit == request.want && checkout.IsCommit(offered.object) {
			want = offered.object
		}
	})
	if err != nil {
		return nil, err
	}
	if !s.can("side-band-64k") {
		return nil, errors.New("the server lacks the capability side-band-64k")
	}
	// Azure DevOps serves no client that lacks multi_ack_detailed.
	features := append(request.features(), "side-band-64k", "shallow", "multi_ack_detailed", "filter")
	features = slices.DeleteFunc(features, func(feature string) bool { return !s.can(feature) })
	text := appendLines(nil, "want "+want+" "+strings.Join(features, " "))
	text = append(appendLines(text, request.wishes(s.can("filter"))...), flush...)
	return s.ask(appendLines(text, request.haves()...))
}

// skipToPack reads the lines before the pack. They are text, and each packet of the pack begins with a small number.
func (s *session) skipToPack(answer *packets) (*packStream, map[string]bool, error) {
	const maxLeadBytes = 4 << 20
	cutOff := map[string]bool{}
	for answer.received <= maxLeadBytes {
		content, err := answer.next()
		if err != nil {
			return nil, nil, err
		}
		if len(content) > 0 && content[0] <= bandError {
			return newPackStream(answer, content, s.limits), cutOff, nil
		}
		if commit, isCut := strings.CutPrefix(strings.TrimSpace(string(content)), "shallow "); isCut {
			cutOff[commit] = true
		}
	}
	return nil, nil, errNotGit
}
