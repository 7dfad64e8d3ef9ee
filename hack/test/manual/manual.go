// Package manual reads the README and the pages below docs, for the tests that keep them true.
package manual

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

// Page is the text of a Markdown file, or of a part of one.
type Page string

// Block is a fenced block of code, without the indentation of its fence.
type Block struct {
	Language, Text string
}

// Step is a block of shell commands. Output is the block of text that comes next, if one does.
type Step struct {
	Script, Output string
}

var (
	fenced   = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```")
	codeSpan = regexp.MustCompile("`([^`\n]*)`")
)

// Pages returns the README and all pages below docs, by their paths in a checkout.
func Pages(t testing.TB, checkout fs.FS) map[string]Page {
	t.Helper()
	pages := map[string]Page{}
	read := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := fs.ReadFile(checkout, name)
		pages[name] = Page(text)
		return err
	}
	for _, top := range []string{"README.md", "docs"} {
		if err := fs.WalkDir(checkout, top, read); err != nil {
			t.Fatal(err)
		}
	}
	return pages
}

// Section returns what stands below a heading of the second level. It is empty if there is no such heading.
func (p Page) Section(title string) Page {
	_, rest, _ := strings.Cut(string(p), "\n## "+title+"\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	return Page(section)
}

// Prose returns the page without its blocks of code.
func (p Page) Prose() string { return fenced.ReplaceAllString(string(p), "") }

// Spans returns the code that stands within sentences and tables.
func (p Page) Spans() []string {
	var spans []string
	for _, match := range codeSpan.FindAllStringSubmatch(p.Prose(), -1) {
		spans = append(spans, match[1])
	}
	return spans
}

// Blocks returns the blocks of code, in order.
func (p Page) Blocks() []Block {
	var blocks []Block
	for _, match := range fenced.FindAllStringSubmatch(string(p), -1) {
		var text strings.Builder
		for line := range strings.Lines(match[3]) {
			text.WriteString(strings.TrimPrefix(line, match[1]))
		}
		blocks = append(blocks, Block{Language: match[2], Text: text.String()})
	}
	return blocks
}

// Steps returns the blocks of shell commands, in order.
func (p Page) Steps() []Step {
	var steps []Step
	previous := ""
	for _, block := range p.Blocks() {
		switch {
		case block.Language == "sh":
			steps = append(steps, Step{Script: block.Text})
		case block.Language == "text" && previous == "sh":
			steps[len(steps)-1].Output = block.Text
		}
		previous = block.Language
	}
	return steps
}
