package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/reach"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// quietBeforePrinting is for how long no member must have answered before get prints what it has so far.
const quietBeforePrinting = time.Second

type getVerb struct {
	*proxiedMembers
	question      reach.Question
	allNamespaces bool
	format        string
	table         reach.Table
	timeout       time.Duration
}

func (e *env) getCommand() *cobra.Command {
	g := &getVerb{}
	cmd := &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "List objects of any kind in many members at once",
		Long: `Ask every member whose proxy is on what kubectl get would, all at once and with
your own rights there, and print one table with a column for the member.

A member that is slow delays no other's rows. One that fails is named, and the
exit code is 1. In JSON, YAML and templates the objects come as one List, and the
annotation flotilla.dev/member says where each is from.`,
		Example: `  flotilla get pods -n shop -l app=web
  flotilla get deployment web -n shop --member-selector region=eu -o wide
  flotilla get pods -A --field-selector status.phase=Pending
  flotilla get nodes -o custom-columns=NAME:.metadata.name,KUBELET:.status.nodeInfo.kubeletVersion`,
		Args:              takes(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return g.run(cmd.Context(), args) },
	}
	g.proxiedMembers = e.proxiedMembersOf(cmd, "member-selector", "")
	flags := cmd.Flags()
	flags.StringVarP(&g.question.LabelSelector, "selector", "l", "", "only the objects with these labels")
	flags.StringVar(&g.question.FieldSelector, "field-selector", "", "only the objects with these fields")
	flags.BoolVarP(&g.allNamespaces, "all-namespaces", "A", false, "list the objects of every namespace")
	flags.StringVarP(&g.format, "output", "o", "", "one of "+getFormats)
	flags.BoolVar(&g.table.NoHeaders, "no-headers", false, "leave out the titles of the columns")
	flags.BoolVar(&g.table.ShowLabels, "show-labels", false, "add a column with the labels")
	flags.DurationVar(&g.timeout, "timeout", 10*time.Second, "how long a member may take for each page; 0 is for ever")
	return cmd
}

func (g *getVerb) run(ctx context.Context, args []string) error {
	if err := g.readQuestion(args); err != nil {
		return err
	}
	output, err := g.chooseOutput()
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	members, err := g.choose(ctx)
	if err != nil {
		return err
	}
	fleet, err := reach.NewFleet(g.hostConfig, g.timeout)
	if err != nil {
		return err
	}
	answers, err := g.printAnswers(fleet.Ask(ctx, members, g.question), members, output)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	return g.conclude(answers)
}

func (g *getVerb) readQuestion(args []string) error {
	q := &g.question
	var hasName bool
	q.Kind, q.Name, hasName = strings.Cut(strings.Join(args, "/"), "/")
	if q.Kind == "" || q.Kind == "all" || strings.Contains(q.Kind, ",") {
		return fmt.Errorf("KIND must be one kind, such as pods, and not %q", q.Kind)
	}
	if _, err := labels.Parse(q.LabelSelector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if _, err := fields.ParseSelector(q.FieldSelector); err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	switch {
	case g.timeout < 0:
		return errors.New("--timeout must not be negative")
	case hasName && (q.Name == "" || len(rest.IsValidPathSegmentName(q.Name)) > 0):
		return fmt.Errorf("%q is not the name of an object", q.Name)
	case hasName && (q.LabelSelector != "" || q.FieldSelector != "" || g.allNamespaces):
		return errors.New("NAME cannot be given together with a selector of objects, or with --all-namespaces")
	case g.allNamespaces:
		return nil
	}
	var err error
	q.Namespace, _, err = g.namespace()
	return err
}

// printAnswers prints the answers in the order of their members, and returns them all. If some members are slow, it
// names them and does not wait with the others, unless the output is one document.
func (g *getVerb) printAnswers(coming <-chan reach.Answer, members []string, output getOutput) ([]reach.Answer, error) {
	var answers []reach.Answer
	printed := 0
	printNew := func() error {
		batch := answers[printed:]
		printed = len(answers)
		slices.SortFunc(batch, func(a, b reach.Answer) int { return strings.Compare(a.Member, b.Member) })
		return output.print(batch)
	}
	waiting := sets.New(members...)
	for waiting.Len() > 0 {
		select {
		case answer := <-coming:
			answers = append(answers, answer)
			waiting.Delete(answer.Member)
		case <-time.After(quietBeforePrinting):
			if !output.isOneDocument {
				if err := printNew(); err != nil {
					return nil, err
				}
			}
			// The same warning is not printed twice.
			g.warn("still waiting for %s", view.Names(sets.List(waiting)))
		}
	}
	return answers, printNew()
}

// conclude says what the rows do not: who has failed, who lacks the kind, and that there was nothing to find.
func (g *getVerb) conclude(answers []reach.Answer) error {
	var lacking []string
	failed := map[string][]string{}
	rows, failures := 0, 0
	for _, answer := range answers {
		rows += len(answer.Rows)
		if errors.Is(answer.Err, reach.ErrNotServed) {
			lacking = append(lacking, answer.Member)
		} else if answer.Err != nil {
			cause := g.describeFailure(answer)
			failed[cause] = append(failed[cause], answer.Member)
			failures++
		}
	}
	if len(lacking) == len(answers) {
		return fmt.Errorf("no member serves a kind called %q", g.question.Kind)
	}
	if len(lacking) > 0 {
		slices.Sort(lacking)
		g.warn("there is no kind called %q in %s", g.question.Kind, view.Names(lacking))
	}
	switch {
	case failures > 0:
		text := fmt.Sprintf("%d of %s could not be read:", failures, view.Count(len(answers), "member"))
		for _, cause := range slices.Sorted(maps.Keys(failed)) {
			slices.Sort(failed[cause])
			text += "\n  " + strings.Join(failed[cause], ", ") + ": " + cause
		}
		return errors.New(text)
	case rows == 0 && g.question.Name != "":
		return fmt.Errorf("no member has %s %q%s", g.question.Kind, g.question.Name, g.where(answers))
	case rows == 0:
		fmt.Fprintf(g.ErrOut, "No resources found%s.\n", g.where(answers))
	}
	return nil
}

// where names the namespace that was looked into, if there was one.
func (g *getVerb) where(answers []reach.Answer) string {
	isNamespaced := slices.ContainsFunc(answers, func(a reach.Answer) bool { return a.Kind.Namespaced })
	if !isNamespaced || g.allNamespaces {
		return ""
	}
	return " in the namespace " + g.question.Namespace
}

// describeFailure words an error without its member's name in front, so that members with the same one share a line.
func (g *getVerb) describeFailure(answer reach.Answer) string {
	if errors.Is(answer.Err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer within %s, which --timeout sets", g.timeout)
	}
	return message.Clean(strings.TrimPrefix(answer.Err.Error(), answer.Member+": "))
}
