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
	// answerLife is after how long a question is put again.
	answerLife = 10 * time.Second
	// staleCountLife is for how much longer a count is kept, for a move that waits at a gate while it is made again.
	staleCountLife = 5 * time.Minute
	// scalePathLife is for how long a scale path is still used while it is asked for again.
	// It hardly ever changes, and a decision should not wait for a member to repeat it.
	scalePathLife = time.Hour
	// longestAnswer is after how long a question is taken to have been lost.
	longestAnswer = 6 * time.Minute
)

// answers holds what members have replied to the questions of decisions.
type answers struct {
	mu sync.Mutex
	// byOwner has the questions about each Bundle's pods. Those that all Bundles share are under the zero Owner.
	byOwner map[manifest.Owner]*inquiries
	sweptAt time.Time
}

// inquiries are the questions of one owner.
type inquiries struct {
	known   map[assignment.Question]datedAnswer
	waiting map[assignment.Question]*openQuestion
	// life is after how long the answers are stale. Each decision works it out anew.
	life time.Duration
}

type datedAnswer struct {
	assignment.Answer
	at time.Time
	// took is how long the member needed.
	took time.Duration
}

type openQuestion struct {
	since time.Time
	// askers are the Bundles to decide again when the answer comes.
	askers sets.Set[manifest.Owner]
}

func newAnswers() *answers {
	return &answers{byOwner: map[manifest.Owner]*inquiries{}}
}

// ask has the questions put to their members, unless they were answered a moment ago.
func (c *Controller) ask(owner manifest.Owner, questions []assignment.Question) {
	for _, question := range questions {
		if c.answers.await(owner, question, time.Now()) {
			c.Dispatcher.Ask(question)
		}
	}
}

func (a *answers) of(owner manifest.Owner) *inquiries {
	if a.byOwner[owner] == nil {
		a.byOwner[owner] = &inquiries{
			known:   map[assignment.Question]datedAnswer{},
			waiting: map[assignment.Question]*openQuestion{},
			life:    answerLife,
		}
	}
	return a.byOwner[owner]
}

// await notes that a Bundle needs an answer, and returns true, unless there is a recent one.
func (a *answers) await(owner manifest.Owner, question assignment.Question, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	its := a.of(question.Owner)
	if now.Sub(its.known[question].at) < its.life {
		return false
	}
	if its.waiting[question] == nil {
		its.waiting[question] = &openQuestion{since: now, askers: sets.New[manifest.Owner]()}
	}
	its.waiting[question].askers.Insert(owner)
	return true
}

// put notes an answer, and returns the Bundles that were waiting for it.
func (a *answers) put(answer assignment.Answer, now time.Time) (askers []manifest.Owner) {
	a.mu.Lock()
	defer a.mu.Unlock()
	its := a.of(answer.Question.Owner)
	dated := datedAnswer{Answer: answer, at: now}
	if open := its.waiting[answer.Question]; open != nil {
		dated.took = now.Sub(open.since)
		askers = open.askers.UnsortedList()
	}
	dated.AskedAt = now.Add(-dated.took)
	its.known[answer.Question] = dated
	delete(its.waiting, answer.Question)
	return askers
}

// forget drops the questions to a member that has left, which will never answer them.
func (a *answers) forget(member string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, its := range a.byOwner {
		maps.DeleteFunc(its.waiting, func(question assignment.Question, _ *openQuestion) bool {
			return question.Member == member
		})
	}
}

// usable returns the answers that a Bundle can be decided on.
func (a *answers) usable(owner manifest.Owner, now time.Time) map[assignment.Question]assignment.Answer {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sweep(now)
	usable := map[assignment.Question]assignment.Answer{}
	for question, answer := range a.of(manifest.Owner{}).known {
		if answer.Failure == "" || now.Sub(answer.at) < answerLife {
			usable[question] = answer.Answer
		}
	}
	its := a.byOwner[owner]
	if its == nil {
		return usable
	}
	// A large member takes long to count. The answers of the others last until it has, so that
	// a decision can have all of them at once.
	its.life = answerLife + its.slowest(now)
	for question, answer := range its.known {
		answer.Stale = now.Sub(answer.at) >= its.life || its.waiting[question] != nil
		usable[question] = answer.Answer
	}
	return usable
}

// slowest returns the longest time that a member is taking for an answer, or has just taken.
func (its *inquiries) slowest(now time.Time) (longest time.Duration) {
	for _, answer := range its.known {
		if now.Sub(answer.at) < answerLife {
			longest = max(longest, answer.took)
		}
	}
	for _, open := range its.waiting {
		longest = max(longest, now.Sub(open.since))
	}
	return min(longest, longestAnswer)
}

// sweep forgets what is too old to be of use. It goes through all Bundles, and so does that seldom.
func (a *answers) sweep(now time.Time) {
	if now.Sub(a.sweptAt) < answerLife {
		return
	}
	a.sweptAt = now
	for owner, its := range a.byOwner {
		life := its.life + staleCountLife
		if owner == (manifest.Owner{}) {
			life = scalePathLife
		}
		maps.DeleteFunc(its.known, func(_ assignment.Question, answer datedAnswer) bool {
			return now.Sub(answer.at) >= life
		})
		maps.DeleteFunc(its.waiting, func(_ assignment.Question, open *openQuestion) bool {
			return now.Sub(open.since) >= longestAnswer
		})
		if len(its.known)+len(its.waiting) == 0 {
			delete(a.byOwner, owner)
		}
	}
}
