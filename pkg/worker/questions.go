package worker

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// answerTimeout is how long a member may take to answer a question.
const answerTimeout = 8 * time.Second

// ask notes a question. Bundles that ask the same one meanwhile share its answer.
func (w *worker) ask(question assignment.Question) {
	if _, known := w.questions[question]; !known {
		w.questions[question] = false
		w.connectNow()
		w.putQuestions()
	}
}

// putQuestions sends the member the questions that have been waiting for a connection.
func (w *worker) putQuestions() {
	for question, put := range w.questions {
		if put || !w.active {
			continue
		}
		w.questions[question] = true
		go w.putQuestion(w.cluster, question)
	}
}

// putQuestion reports the member's answer, or asks again if the connection has changed meanwhile. It takes the lock.
func (w *worker) putQuestion(cluster *member.Cluster, question assignment.Question) {
	ctx, cancel := context.WithTimeout(cluster.Context(), answerTimeout)
	defer cancel()
	answer := cluster.Answer(ctx, question)

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.questions, question)
	if w.cluster == cluster {
		w.dispatcher.report(answer)
	} else if w.settings != nil {
		w.ask(question)
	}
}
