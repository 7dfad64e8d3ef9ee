package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type logsVerb struct {
	*target
	bundle  hub.Ref
	members []string
	options v1alpha1.LogOptions
	tail    int64
	since   time.Duration

	// mu guards streams and open. It guards the output too, so that lines do not run into each other.
	mu      sync.Mutex
	streams map[container]*progress
	// open is how many logs are being followed.
	open int
	// reading counts the goroutines of --follow.
	reading sync.WaitGroup
	// printing is held from a container's first line to its last, to keep them together. --follow does not use it.
	printing sync.Mutex
}

// container is the source of one log.
type container struct {
	member, namespace, pod, name string
	uid                          types.UID
}

// progress is how far a log has been shown.
type progress struct {
	open bool
	// last is the time of the last line that was shown.
	last time.Time
	// endedAt is the container's count of restarts when its log came to its end, or nil if it has not.
	endedAt *int32
	// isNew is true of a container that appeared while logs were followed. All of its lines are shown.
	isNew bool
	// opened is when the log was first asked for.
	opened time.Time
}

func (e *env) logs() *cobra.Command {
	l := &logsVerb{streams: map[container]*progress{}}
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of a Bundle's pods, in all its members",
		Long: `Print the log of each container of a Bundle's pods. Each line begins with its member,
pod and container. It needs no credentials of the members. A member that cannot be
read is named, and the others go on.

--follow takes up new pods, and goes on after a restart or a broken connection.
It follows at most 50 containers at a time.`,
		Example: `  flotilla logs web -n shop --tail 20
  flotilla logs web -n shop -f --member eu-1

  # What a container said before it crashed
  flotilla logs web -n shop --pod web-6f7c9 --previous`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return l.run(cmd.Context(), args[0]) },
	}
	l.target = e.targetOf(cmd)
	e.membersFlag(cmd, &l.members)
	flags := cmd.Flags()
	flags.StringVar(&l.options.Pod, "pod", "", "only the pods whose names begin with this")
	flags.StringVarP(&l.options.Container, "container", "c", "", "only the containers of this name")
	flags.BoolVarP(&l.options.Follow, "follow", "f", false, "go on printing new lines")
	flags.BoolVarP(&l.options.Previous, "previous", "p", false,
		"print the logs from before the containers' last restarts")
	flags.BoolVar(&l.options.Timestamps, "timestamps", false, "print the time of each line")
	flags.Int64Var(&l.tail, "tail", -1, "how many of the lines so far to print of each container; -1 is all")
	flags.DurationVar(&l.since, "since", 0, "leave out the lines that are older than this, such as 10m")
	cmd.MarkFlagsMutuallyExclusive("follow", "previous")
	return cmd
}

func (l *logsVerb) run(ctx context.Context, name string) error {
	if l.tail < -1 || l.since < 0 {
		return errors.New("--tail and --since must not be negative")
	}
	b, err := l.find(ctx, name)
	if err != nil {
		return err
	}
	l.bundle = hub.RefTo(b)
	members, err := l.membersToInspect(ctx, b, l.members, "tree", "log")
	if err != nil {
		return err
	}
	if l.options.Follow {
		return l.follow(ctx, members)
	}
	return l.printAll(ctx, members)
}

// printAll reads several members at once, so that one that is slow delays no other.
func (l *logsVerb) printAll(ctx context.Context, members []string) error {
	var missed []string
	var group errgroup.Group
	group.SetLimit(parallelTrees)
	for _, member := range members {
		group.Go(func() error {
			if !l.printMember(ctx, member) {
				l.mu.Lock()
				defer l.mu.Unlock()
				missed = append(missed, member)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(l.streams) == 0 && len(missed) == 0 {
		return advise(fmt.Errorf("%s has no such container that has run", l.bundle),
			"To see its pods: %s tree %s", l.program, l.bundle.Args())
	}
	return missedMembers(missed)
}

// printMember prints the logs of one member, and reports whether it could read everything.
func (l *logsVerb) printMember(ctx context.Context, member string) bool {
	tree, err := l.hub.Tree(ctx, l.bundle, member)
	if err != nil {
		l.warnUnlessStopped(ctx, member, err)
		return false
	}
	l.warnOfTree(tree)
	var failures []error
	for c := range l.containersIn(tree) {
		p := &progress{}
		l.mu.Lock()
		l.streams[c] = p
		l.mu.Unlock()
		if err := l.print(ctx, c, p); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		l.warnUnlessStopped(ctx, member, errors.Join(failures...))
		return false
	}
	return len(tree.Warnings) == 0
}

// warnUnlessStopped is silent once the context has ended, because every request then fails.
func (l *logsVerb) warnUnlessStopped(ctx context.Context, member string, err error) {
	if ctx.Err() == nil {
		l.warnOfMember(member, err)
	}
}

// containersIn yields the containers whose logs are wanted, each with its state.
func (l *logsVerb) containersIn(tree *v1alpha1.Tree) iter.Seq2[container, v1alpha1.TreeContainer] {
	return func(yield func(container, v1alpha1.TreeContainer) bool) {
		for _, pod := range tree.Objects {
			for _, state := range pod.Containers {
				if !l.wants(pod.Name, state) {
					continue
				}
				c := container{
					member: tree.Member, namespace: pod.Namespace, pod: pod.Name, name: state.Name, uid: pod.UID,
				}
				if !yield(c, state) {
					return
				}
			}
		}
	}
}

// wants reports whether the flags choose a container, and it has the log that they ask for.
func (l *logsVerb) wants(pod string, c v1alpha1.TreeContainer) bool {
	podChosen := strings.HasPrefix(pod, l.options.Pod)
	containerChosen := l.options.Container == "" || c.Name == l.options.Container
	hasLog := c.Started && (!l.options.Previous || c.Restarts > 0)
	return podChosen && containerChosen && hasLog
}

// begin sets where a log is to begin.
func (l *logsVerb) begin(options *v1alpha1.LogOptions, p *progress) {
	seconds := func(d time.Duration) *int64 { return new(int64(math.Ceil(d.Seconds()))) }
	switch {
	case !p.last.IsZero():
		options.SinceTime = &metav1.Time{Time: p.last}
	case p.isNew:
		// The log is shown from its first line, whatever --tail and --since say.
	case !p.opened.IsZero() && l.tail == 0:
		// No line marks the place, and those written since the first try are not to be lost.
		options.SinceSeconds = seconds(time.Since(p.opened))
	default:
		if p.opened.IsZero() {
			p.opened = time.Now()
		}
		if l.since > 0 {
			options.SinceSeconds = seconds(l.since + time.Since(p.opened).Truncate(time.Second))
		}
		if l.tail >= 0 {
			options.TailLines = &l.tail
		}
	}
}

// print shows a container's log from where it was left. It asks for the time of each line, to know where that is.
func (l *logsVerb) print(ctx context.Context, c container, p *progress) error {
	options := l.options
	options.Member = c.member
	options.PodNamespace = c.namespace
	options.Pod = c.pod
	options.Container = c.name
	options.Timestamps = true
	l.begin(&options, p)

	shownUntil := p.last
	prefix := l.style.Paint(view.Faint, message.Clean(c.member+" "+c.pod+" "+c.name))
	holdsLock := false
	repeated := false
	// A very long line comes in pieces, of which only the first has a time.
	err := l.hub.Log(ctx, l.bundle, options, func(line string, firstPiece bool) error {
		stamp, rest, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		switch {
		case firstPiece && err == nil:
			// The server goes by whole seconds, and so repeats some lines.
			repeated = !at.After(shownUntil)
			if repeated {
				return nil
			}
			p.last = at
			if !l.options.Timestamps {
				line = rest
			}
		case !firstPiece && repeated:
			return nil
		}
		if !holdsLock && !options.Follow {
			l.printing.Lock()
			holdsLock = true
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		_, err = fmt.Fprintln(l.Out, prefix, view.LogLine(line))
		return err
	})
	if holdsLock {
		l.printing.Unlock()
	}
	if err != nil {
		return fmt.Errorf("the log of %s: %w", c.pod, err)
	}
	return nil
}
