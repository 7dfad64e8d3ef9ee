package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/flotilla-dev/flotilla/hack/test/manual"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli"
)

var (
	// commandLine matches a command at the start of a line, up to a pipe, a redirection or a comment.
	commandLine = regexp.MustCompile(`(?m)^ *flotilla ((?:"[^"]*"|'[^']*'|[^|&;<>#\n])*)`)
	shellWord   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	longFlag    = regexp.MustCompile(` --([a-z-]+)`)
)

// verbOf returns the verb that a command line begins with, and its other words. Each call has flags that are unset.
func verbOf(line string) (*cobra.Command, []string, error) {
	root := cli.NewCommand(genericiooptions.NewTestIOStreamsDiscard())
	root.InitDefaultHelpFlag()
	root.InitDefaultVersionFlag()
	return root.Find(shellWord.FindAllString(line, -1))
}

// checkCommand parses a whole command line, without the program's name.
func checkCommand(line string) error {
	verb, words, err := verbOf(line)
	if err != nil {
		return err
	}
	if err := verb.ParseFlags(words); err != nil {
		return err
	}
	return verb.ValidateArgs(verb.Flags().Args())
}

// checkMention checks the verb and the flags of a command in a sentence, which may leave out arguments and values.
func checkMention(line string) error {
	verb, _, err := verbOf(line)
	if err != nil {
		return err
	}
	for _, match := range longFlag.FindAllStringSubmatch(line, -1) {
		if verb.Flag(match[1]) == nil {
			return fmt.Errorf("unknown flag --%s", match[1])
		}
	}
	return nil
}

// mistakesIn returns what is wrong with the commands of a page, and how many commands it has.
func mistakesIn(text manual.Page) (mistakes []error, commands int) {
	note := func(line string, err error) {
		commands++
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("flotilla %s: %w", line, err))
		}
	}
	for _, block := range text.Blocks() {
		if block.Language == "" {
			continue
		}
		script := strings.ReplaceAll(block.Text, "\\\n", " ")
		for _, match := range commandLine.FindAllStringSubmatch(script, -1) {
			note(match[1], checkCommand(match[1]))
		}
	}
	for _, span := range text.Spans() {
		if line, isCommand := strings.CutPrefix(span, "flotilla "); isCommand {
			note(line, checkMention(line))
		}
	}
	return mistakes, commands
}

func TestTheCommandsOfEveryPageAreValid(t *testing.T) {
	total := 0
	for name, text := range manual.Pages(t, os.DirFS("../../..")) {
		mistakes, commands := mistakesIn(text)
		total += commands
		for _, mistake := range mistakes {
			t.Errorf("%s: %v", name, mistake)
		}
	}
	if total == 0 {
		t.Error("found no commands")
	}
}

func TestMistakesInCommandsAreFound(t *testing.T) {
	for _, text := range []manual.Page{
		"Run `flotilla deploy`.",
		"Run `flotilla promote --now`.",
		"```sh\nflotilla promote\n```",
		"```sh\nflotilla promote web \\\n  --timeout soon\n```",
	} {
		if mistakes, _ := mistakesIn(text); len(mistakes) != 1 {
			t.Errorf("found %d mistakes in %q, want 1", len(mistakes), text)
		}
	}
}
