package member

import (
	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// readRun notes how far a Job, or a Pod that is a hook, has come. It expects the marks to have been read.
func (m *Metadata) readRun(raw string) {
	succeeded := false
	switch kind := m.ID.GroupKind(); {
	case kind == manifest.Job:
		for _, condition := range gjson.Get(raw, "status.conditions").ForEach {
			if condition.Get("status").Str == "True" {
				succeeded = succeeded || condition.Get("type").Str == "Complete"
				m.Failed = m.Failed || condition.Get("type").Str == "Failed"
			}
		}
	case kind == manifest.Pod && m.Hook != "":
		phase := gjson.Get(raw, "status.phase").Str
		succeeded = phase == "Succeeded"
		m.Failed = phase == "Failed"
	default:
		return
	}
	m.Running = !succeeded && !m.Failed
}
