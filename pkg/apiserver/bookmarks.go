package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// bookmarking passes etcd's progress on as bookmarks to a watch that no cache serves.
// Without them, an idle client would fall behind compaction and have to list again.
type bookmarking struct {
	storage.Interface
}

func (b bookmarking) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	options.ProgressNotify = options.Predicate.AllowWatchBookmarks
	return b.Interface.Watch(ctx, key, options)
}
