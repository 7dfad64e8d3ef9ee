package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

// confirmIfAttended asks a question, unless --yes has answered it or nobody is at a terminal.
func (e *env) confirmIfAttended(yes bool, question string) error {
	isAttended := isTerminal(e.In) || isTerminal(e.ErrOut)
	if yes || !isAttended {
		return nil
	}
	return e.confirm(question)
}

// confirm asks at the terminal, also when the manifests came through a pipe.
// With no terminal to read from, the answer is yes.
func (e *env) confirm(question string) error {
	keyboard := e.In
	if !isTerminal(e.In) {
		terminal, err := os.Open("/dev/tty")
		if err != nil {
			return nil //nolint:nilerr // Nobody is there to ask.
		}
		defer terminal.Close()
		keyboard = terminal
	}
	fmt.Fprintf(e.ErrOut, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(keyboard).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return advise(errors.New("nothing was changed"), "To go on without being asked, add --yes.")
	}
	return nil
}
