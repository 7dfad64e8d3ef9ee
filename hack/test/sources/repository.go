// Package sources has what a Bundle's sources are tested against, all on loopback: repositories that the real git
// writes, served by the real git http-backend and sshd, and artifacts in a real registry. Only the APIs of the
// forges are imitated.
package sources

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// Author is who makes the commits.
const Author = "Test Author"

// Files are the contents of files, by their paths.
type Files map[string]string

// Removed stands in Files for a file or folder that is to go.
const Removed = "\x00removed"

const linkMark = "\x00link "

// Link returns what stands in Files for a symbolic link.
func Link(target string) string { return linkMark + target }

// LinkTarget returns where the content of a file leads, if Link has made it.
func LinkTarget(content string) (string, bool) { return strings.CutPrefix(content, linkMark) }

// Write puts the files below a folder.
func (f Files) Write(folder string) error {
	for name, content := range f {
		if err := writeFile(filepath.Join(folder, name), content); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path, content string) error {
	if err := os.RemoveAll(path); err != nil || content == Removed {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if target, isLink := LinkTarget(content); isLink {
		return os.Symlink(target, path)
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// Repository is one with a working folder. What is committed there is served at once, with no push.
type Repository struct {
	// Dir is the working folder, and URL the address over HTTPS.
	Dir, URL string
}

// gitEnvironment keeps git away from the user's own settings.
func gitEnvironment() []string {
	return []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
}

// Git runs git in the working folder, and returns its output without the last line end.
func (r *Repository) Git(args ...string) (string, error) { return r.GitWithInput("", args...) }

// GitWithInput is Git with a standard input.
func (r *Repository) GitWithInput(input string, args ...string) (string, error) {
	program, err := fleet.Tool("git", "")
	if err != nil {
		return "", err
	}
	var complaint bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir = r.Dir
	command.Env = append(gitEnvironment(),
		"GIT_AUTHOR_NAME="+Author, "GIT_AUTHOR_EMAIL=author@example.com",
		"GIT_COMMITTER_NAME="+Author, "GIT_COMMITTER_EMAIL=author@example.com")
	command.Stdin = strings.NewReader(input)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, complaint.Bytes())
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

// Commit changes some files, leaves the others as they are, and returns the ID of the new commit.
func (r *Repository) Commit(subject string, files Files) (string, error) {
	if err := files.Write(r.Dir); err != nil {
		return "", err
	}
	if _, err := r.Git("add", "--all"); err != nil {
		return "", err
	}
	// Maintenance would go on in the background, while the test removes its folder.
	_, err := r.Git("-c", "gc.auto=0", "-c", "maintenance.auto=false",
		"commit", "--quiet", "--allow-empty", "-m", subject)
	if err != nil {
		return "", err
	}
	return r.Git("rev-parse", "HEAD")
}
