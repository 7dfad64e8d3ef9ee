// Package events adapts informers to typed handlers.
package events

import "k8s.io/client-go/tools/cache"

// On returns a handler that calls changed with nil for before if the object is
// new, and with nil for after if it is gone.
func On[T any](changed func(before, after *T)) cache.ResourceEventHandler {
	typed := func(object any) *T {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		t, _ := object.(*T)
		return t
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, typed(object)) },
		UpdateFunc: func(before, after any) { changed(typed(before), typed(after)) },
		DeleteFunc: func(object any) { changed(typed(object), nil) },
	}
}
