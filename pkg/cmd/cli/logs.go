package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/message"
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
	var missed []string
	for i, answer := range l.readTrees(ctx, l.bundle, members) {
		tree, err := answer()
		if err == nil {
			l.warnOfTree(tree)
			for c := range l.containersIn(tree) {
				l.streams[c] = &progress{}
				err = errors.Join(err, l.print(ctx, c, l.streams[c]))
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			missed = append(missed, members[i])
			l.warnOfMember(members[i], err)
		}
	}
	if len(l.streams)+len(missed) == 0 {
		return advise(fmt.Errorf("%s has no such container that has run", l.bundle), "To see its pods: %s tree %s", l.program, l.bundle.Args())
	}
	return missedMembers(missed)
}

// containersIn yields those that the flags choose and that have a log, each with its count of restarts.
func (l *logsVerb) containersIn(tree *v1alpha1.Tree) iter.Seq2[container, int32] {
	return func(yield func(container, int32) bool) {
		for _, pod := range tree.Objects {
			for _, c := range pod.Containers {
				chosen := strings.HasPrefix(pod.Name, l.options.Pod) && (l.options.Container == "" || c.Name == l.options.Container)
				if chosen && c.Started && (!l.options.Previous || c.Restarts > 0) && !yield(container{tree.Member, pod.Namespace, pod.Name, c.Name, pod.UID}, c.Restarts) {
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
					wait.JitterUntilWithContext(ctx, func(ctx context.Context) { l.takeUpPods(ctx, member, turns) }, podInterval, 0.5, true)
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

// takeUpPods opens the logs of a member that are not open, and have more to give.
func (l *logsVerb) takeUpPods(ctx context.Context, member string, turns chan struct{}) {
	turns <- struct{}{}
	tree, err := l.hub.Tree(ctx, l.bundle, member)
	if <-turns; err != nil {
		if ctx.Err() == nil {
			l.warnOfMember(member, err)
		}
		return
	}
	l.warnOfTree(tree)
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, restarts := range l.containersIn(tree) {
		p := cmp.Or(l.streams[c], &progress{})
		if p.open || p.endedAt != nil && *p.endedAt == restarts {
			continue
		} else if l.open >= maxFollowed {
			l.warn("only %d containers are followed; choose with --member, --pod or --container", maxFollowed)
			return
		}
		l.streams[c], p.open, p.endedAt = p, true, nil
		l.open++
		l.reading.Go(func() {
			err := l.print(ctx, c, p)
			l.mu.Lock()
			defer l.mu.Unlock()
			p.open = false
			if l.open--; err == nil {
				p.endedAt = &restarts
			} else if ctx.Err() == nil {
				l.warnOfMember(member, fmt.Errorf("%w; trying again", err))
			}
		})
	}
}

// print shows a container's log from where it was left. It asks for the time of each line, to know where that is.
func (l *logsVerb) print(ctx context.Context, c container, p *progress) error {
	options, shown := l.options, p.last
	options.Member, options.PodNamespace, options.Pod, options.Container, options.Timestamps = c.member, c.namespace, c.pod, c.name, true
	if !shown.IsZero() {
		options.SinceTime = &metav1.Time{Time: shown}
	} else if l.since > 0 {
		options.SinceSeconds = new(int64(math.Ceil(l.since.Seconds())))
	}
	if shown.IsZero() && l.tail >= 0 {
		options.TailLines = &l.tail
	}
	prefix := l.style.Paint(view.Faint, message.Clean(c.member+" "+c.pod+" "+c.name))
	err := l.hub.Log(ctx, l.bundle, options, func(line string, whole bool) error {
		stamp, rest, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if whole && err == nil {
			// The server goes by whole seconds, and so repeats some lines.
			if !at.After(shown) {
				return nil
			}
			if p.last = at; !l.options.Timestamps {
				line = rest
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		_, err = fmt.Fprintln(l.Out, prefix, view.LogLine(line))
		return err
	})
	if err != nil {
		return fmt.Errorf("the log of %s: %w", c.pod, err)
	}
	return nil
}
