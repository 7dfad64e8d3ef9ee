package bundle

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// answerLife is after how long a question is put again. It outlasts the time that a
	// member has to answer, so that a decision can have all of its answers at once.
	answerLife = 10 * time.Second
	// scalePathLife is for how long a scale path is still used while it is asked for again.
	// It hardly ever changes, and a decision should not wait for a member to repeat it.
	scalePathLife = time.Hour
)

// answers holds what members have replied to the questions of decisions.
type answers struct {
	mu    sync.Mutex
	known map[assignment.Question]datedAnswer
	// waiting has the Bundles to decide again when an answer comes.
	waiting map[assignment.Question]sets.Set[manifest.Owner]
}

type datedAnswer struct {
	assignment.Answer
	at time.Time
}

func newAnswers() *answers {
	return &answers{
		known: map[assignment.Question]datedAnswer{}, waiting: map[assignment.Question]sets.Set[manifest.Owner]{},
	}
}

// ask has the questions put to their members, unless they were answered a moment ago.
func (c *Controller) ask(owner manifest.Owner, questions []assignment.Question) {
	for _, question := range questions {
		if c.answers.await(owner, question, time.Now()) {
			c.Dispatcher.Ask(question)
		}
	}
}

// await notes that a Bundle needs an answer, and returns true, unless there is a recent one.
func (a *answers) await(owner manifest.Owner, question assignment.Question, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.known[question].at) < answerLife {
		return false
	}
	if a.waiting[question] == nil {
		a.waiting[question] = sets.New[manifest.Owner]()
	}
	a.waiting[question].Insert(owner)
	return true
}

// put notes an answer, and returns the Bundles that were waiting for it.
func (a *answers) put(answer assignment.Answer, now time.Time) []manifest.Owner {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known[answer.Question] = datedAnswer{answer, now}
	defer delete(a.waiting, answer.Question)
	return a.waiting[answer.Question].UnsortedList()
}

// forget drops the questions to a member that has left, which will never answer them.
func (a *answers) forget(member string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.waiting, func(question assignment.Question, _ sets.Set[manifest.Owner]) bool {
		return question.Member == member
	})
}

// usable returns the answers that are recent enough to decide on, and forgets the others.
func (a *answers) usable(now time.Time) map[assignment.Question]assignment.Answer {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.known, func(question assignment.Question, answer datedAnswer) bool {
		age := now.Sub(answer.at)
		return age >= scalePathLife || age >= answerLife && (question.ScaleOf.Empty() || answer.Failure != "")
	})
	usable := make(map[assignment.Question]assignment.Answer, len(a.known))
	for question, answer := range a.known {
		usable[question] = answer.Answer
	}
	return usable
}
