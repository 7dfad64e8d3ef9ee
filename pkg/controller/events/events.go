// Package events adapts informers to typed handlers.
package events

import (
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
)

// On returns a handler that calls changed with nil for before if the object is
// new, and with nil for after if it is gone. The loop is busy during each call.
func On[T any](loop *watchdog.Loop, changed func(before, after *T)) cache.ResourceEventHandler {
	handle := func(before, after *T) {
		loop.Busy()
		defer loop.Idle()
		changed(before, after)
	}
	typed := func(object any) *T {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		t, _ := object.(*T)
		return t
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(nil, typed(object)) },
		UpdateFunc: func(before, after any) { handle(typed(before), typed(after)) },
		DeleteFunc: func(object any) { handle(typed(object), nil) },
	}
}
