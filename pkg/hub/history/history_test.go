package history_test

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnAuthorIsKeptWithTheirLatestRevision(t *testing.T) {
	var authors []v1alpha1.Author
	for i, user := range []string{"ann", "bob", "ann"} {
		authors = history.WithAuthors(authors, v1alpha1.Author{User: user, Revision: int64(i + 1)})
	}
	// Supplying an earlier revision takes nothing back.
	if authors = history.WithAuthors(authors, v1alpha1.Author{User: "ann", Revision: 1}); fmt.Sprint(authors) != "[{bob 2 0} {ann 3 0}]" {
		t.Errorf("got %v", authors)
	}
	for i := range 2 * history.MaxAuthors {
		authors = history.WithAuthors(authors, v1alpha1.Author{User: fmt.Sprint(i), Revision: int64(i + 4)})
	}
	if len(authors) != history.MaxAuthors || history.AuthorOf(authors, 203) != "199" {
		t.Errorf("got %v", authors)
	}
}
