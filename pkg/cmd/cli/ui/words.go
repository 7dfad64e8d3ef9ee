package ui

import (
	"html/template"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// functions are what templates can call. Whatever a user or a member has written goes through text.
func (s *Server) functions() template.FuncMap {
	return template.FuncMap{
		"root":       func() string { return s.root },
		"program":    func() string { return s.Program },
		"bundleLink": s.bundleLink,
		"text":       message.Clean,
		"lines":      message.Escape,
		"count":      view.Count,
		"names":      view.Names,
		"hasPrefix":  strings.HasPrefix,
		"quantity":   func(q resource.Quantity) string { return q.String() },
		"ago":        ago,
		"span":       span,
		"utc":        utc,
	}
}

func ago(then metav1.Time) string {
	// An age in seconds would change the screen at every look.
	if time.Since(then.Time) < 2*time.Minute {
		return "just now"
	}
	return duration.ShortHumanDuration(time.Since(then.Time)) + " ago"
}

// span writes a duration exactly, without the zeros at its end: 8h30m.
func span(d metav1.Duration) string {
	text := d.Duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func utc(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") }
