package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	checkout    = os.DirFS("../../..")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	pageName    = regexp.MustCompile(`\bdocs/[a-z/-]+\.md`)
)

func anchorsOf(page Page) []string {
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(page.Prose(), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryRelativeLinkResolvesAndEveryPageHasOne(t *testing.T) {
	pages := Pages(t, checkout)
	linked := map[string]bool{"README.md": true}
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page.Prose(), ""), -1) {
			if strings.Contains(match[1], ":") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
				linked[target] = true
			}
			_, err := fs.Stat(checkout, target)
			lacksAnchor := anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor)
			if err != nil || lacksAnchor {
				t.Errorf("%s: %s leads nowhere", name, match[1])
			}
		}
	}
	for name := range pages {
		if !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}

func TestCodeAndExamplesNameOnlyPagesThatExist(t *testing.T) {
	pages := Pages(t, checkout)
	check := func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// Test data can be made by an earlier release, and tests make up files for their repositories.
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(checkout, name)
		for _, named := range pageName.FindAll(text, -1) {
			if pages[string(named)] == "" {
				t.Errorf("%s names %s, which does not exist", name, named)
			}
		}
		return err
	}
	for _, top := range []string{"artifacts", "cmd", "hack", "pkg"} {
		if err := fs.WalkDir(checkout, top, check); err != nil {
			t.Fatal(err)
		}
	}
}
