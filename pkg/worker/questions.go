package worker

import (
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// maxCounted is for how many workloads one pass over a member counts the room.
const maxCounted = 256

// ask notes a question. Bundles that ask the same one meanwhile share its answer.
func (w *worker) ask(question assignment.Question) {
	if _, known := w.questions[question]; !known {
		w.questions[question] = false
		w.connectNow()
		w.putQuestions()
	}
}

// putQuestions sends the member the questions that have been waiting. A member has one count of its room at a time,
// and the questions about room that come meanwhile share the next.
func (w *worker) putQuestions() {
	if !w.active {
		return
	}
	var aboutRoom []assignment.Question
	for question, put := range w.questions {
		switch {
		case put:
		case !question.Room:
			w.questions[question] = true
			go w.put(w.cluster, question)
		case !w.counting && len(aboutRoom) < maxCounted:
			w.questions[question] = true
			aboutRoom = append(aboutRoom, question)
		}
	}
	if len(aboutRoom) > 0 {
		w.counting = true
		go w.put(w.cluster, aboutRoom...)
	}
}

// put reports the member's answers, or asks again if the connection has changed meanwhile. It takes the lock.
func (w *worker) put(cluster *member.Cluster, questions ...assignment.Question) {
	answers := cluster.Answer(cluster.Context(), questions...)

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, answer := range answers {
		delete(w.questions, answer.Question)
		if w.cluster == cluster {
			w.dispatcher.report(answer)
		} else if w.settings != nil {
			w.ask(answer.Question)
		}
	}
	if questions[0].Room {
		w.counting = false
		w.putQuestions()
	}
}
