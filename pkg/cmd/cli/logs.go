package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// podInterval is how often --follow looks for new pods, and for members that are back.
	podInterval = 3 * time.Second
	// maxFollowed leaves a user half of the logs that the server lets them have open.
	maxFollowed = 50
)

type logsVerb struct {
	*target
	bundle  hub.Ref
	members []string
	options v1alpha1.LogOptions
	tail    int64
	since   time.Duration

	// mu guards the output too, so that lines do not run into each other.
	mu      sync.Mutex
	streams map[container]*progress
	open    int
	reading sync.WaitGroup
	// turn keeps the lines of one container together, unless logs are followed.
	turn sync.Mutex
}

// container is the source of one log.
type container struct {
	member, namespace, pod, name string
	uid                          types.UID
}

// progress is how far a log has been shown.
type progress struct {
	open bool
	// last is the time of the last line, and endedAt the container's count of restarts when its log came to its end.
	last    time.Time
	endedAt *int32
	// whole is true of a container that came while logs were followed, all of whose lines are new.
	whole bool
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
	flags.BoolVarP(&l.options.Previous, "previous", "p", false, "print the logs from before the containers' last restarts")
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
	} else if l.options.Follow {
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
	} else if len(l.streams)+len(missed) == 0 {
		return advise(fmt.Errorf("%s has no such container that has run", l.bundle), "To see its pods: %s tree %s", l.program, l.bundle.Args())
	}
	return missedMembers(missed)
}

// printMember reports whether it could read everything.
func (l *logsVerb) printMember(ctx context.Context, member string) bool {
	tree, err := l.hub.Tree(ctx, l.bundle, member)
	if err == nil {
		l.warnOfTree(tree)
		for c := range l.containersIn(tree) {
			p := &progress{}
			l.mu.Lock()
			l.streams[c] = p
			l.mu.Unlock()
			err = errors.Join(err, l.print(ctx, c, p))
		}
	}
	if err != nil && ctx.Err() == nil {
		l.warnOfMember(member, err)
	}
	return err == nil && len(tree.Warnings) == 0
}

// containersIn yields those that the flags choose and that have a log, each with its state.
func (l *logsVerb) containersIn(tree *v1alpha1.Tree) iter.Seq2[container, v1alpha1.TreeContainer] {
	return func(yield func(container, v1alpha1.TreeContainer) bool) {
		for _, pod := range tree.Objects {
			for _, c := range pod.Containers {
				chosen := strings.HasPrefix(pod.Name, l.options.Pod) && (l.options.Container == "" || c.Name == l.options.Container)
				if chosen && c.Started && (!l.options.Previous || c.Restarts > 0) && !yield(container{tree.Member, pod.Namespace, pod.Name, c.Name, pod.UID}, c) {
					return
				}
			}
		}
	}
}

// follow gives each member a loop of its own, so that one that is slow delays no other.
func (l *logsVerb) follow(ctx context.Context, members []string) error {
	defer l.reading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	followed, turns := map[string]context.CancelFunc{}, make(chan struct{}, parallelTrees)
	atStart := members
	// The Bundle may gain and lose members meanwhile.
	err := l.hub.Follow(ctx, l.bundle, func(b *v1alpha1.Bundle) bool {
		if len(l.members) == 0 {
			members = placedOn(b)
		}
		for _, member := range members {
			if followed[member] == nil {
				ctx, end := context.WithCancel(ctx)
				followed[member] = end
				l.reading.Go(func() {
					later := !slices.Contains(atStart, member)
					wait.JitterUntilWithContext(ctx, func(ctx context.Context) { later = l.takeUpPods(ctx, member, turns, later) || later }, podInterval, 0.5, true)
				})
			}
		}
		for member, end := range followed {
			if _, stays := slices.BinarySearch(members, member); !stays {
				end()
				delete(followed, member)
			}
		}
		return false
	}, l.stillWaiting)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// takeUpPods opens the logs of a member that are not open, and have more to give. It reports whether it saw all its pods.
// later says that the pods which were there at the start are known, so that --tail and --since are not meant for any other.
func (l *logsVerb) takeUpPods(ctx context.Context, member string, turns chan struct{}, later bool) bool {
	turns <- struct{}{}
	tree, err := l.hub.Tree(ctx, l.bundle, member)
	if <-turns; err != nil {
		if ctx.Err() == nil {
			l.warnOfMember(member, err)
		}
		return false
	}
	l.warnOfTree(tree)
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, state := range l.containersIn(tree) {
		p := cmp.Or(l.streams[c], &progress{whole: later})
		// The log of a container that runs can end too, such as when its node restarts.
		if l.streams[c] = p; p.open || !state.Running && p.endedAt != nil && *p.endedAt == state.Restarts {
			continue
		} else if l.open >= maxFollowed {
			l.warn("only %d containers are followed; choose with --member, --pod or --container", maxFollowed)
			continue
		}
		p.open, p.endedAt = true, nil
		l.open++
		l.reading.Go(func() {
			err := l.print(ctx, c, p)
			l.mu.Lock()
			defer l.mu.Unlock()
			p.open = false
			if l.open--; err == nil {
				p.endedAt = &state.Restarts
			} else if ctx.Err() == nil {
				l.warnOfMember(member, fmt.Errorf("%w; trying again", err))
			}
		})
	}
	return len(tree.Warnings) == 0
}

// begin sets where a log is to begin.
func (l *logsVerb) begin(options *v1alpha1.LogOptions, p *progress) {
	seconds := func(d time.Duration) *int64 { return new(int64(math.Ceil(d.Seconds()))) }
	switch {
	case !p.last.IsZero():
		options.SinceTime = &metav1.Time{Time: p.last}
	case p.whole:
	case !p.opened.IsZero() && l.tail == 0:
		// No line marks the place, and those written since the first try are not to be lost.
		options.SinceSeconds = seconds(time.Since(p.opened))
	default:
		if p.opened = cmp.Or(p.opened, time.Now()); l.since > 0 {
			options.SinceSeconds = seconds(l.since + time.Since(p.opened).Truncate(time.Second))
		}
		if l.tail >= 0 {
			options.TailLines = &l.tail
		}
	}
}

// print shows a container's log from where it was left. It asks for the time of each line, to know where that is.
func (l *logsVerb) print(ctx context.Context, c container, p *progress) error {
	options, shown := l.options, p.last
	options.Member, options.PodNamespace, options.Pod, options.Container, options.Timestamps = c.member, c.namespace, c.pod, c.name, true
	l.begin(&options, p)
	hasTurn, repeated := false, false
	prefix := l.style.Paint(view.Faint, message.Clean(c.member+" "+c.pod+" "+c.name))
	err := l.hub.Log(ctx, l.bundle, options, func(line string, whole bool) error {
		stamp, rest, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if whole && err == nil {
			// The server goes by whole seconds, and so repeats some lines.
			if repeated = !at.After(shown); repeated {
				return nil
			}
			if p.last = at; !l.options.Timestamps {
				line = rest
			}
		} else if !whole && repeated {
			return nil
		}
		if !hasTurn && !options.Follow {
			l.turn.Lock()
			hasTurn = true
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		_, err = fmt.Fprintln(l.Out, prefix, view.LogLine(line))
		return err
	})
	if hasTurn {
		l.turn.Unlock()
	}
	if err != nil {
		return fmt.Errorf("the log of %s: %w", c.pod, err)
	}
	return nil
}
