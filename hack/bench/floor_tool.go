package main

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// floorTool reads no repository, and applies the files of a commit straight to the members.
// Its time is what the members take, which no tool can avoid.
type floorTool struct{ *bench }

func (floorTool) name() string { return "floor" }

func (floorTool) pids() []int { return nil }

func (floorTool) follow(context.Context, string, string, string) error { return nil }

func (floorTool) awaitCommit(context.Context, string) error { return nil }

func (f floorTool) announce(ctx context.Context, files sources.Files) error {
	names := slices.Sorted(maps.Keys(files))
	return f.each(ctx, len(names), func(ctx context.Context, i int) error {
		application, part, kind := splitPartFile(names[i])
		api := path.Join("/apis", kind.apiVersion)
		if !strings.Contains(kind.apiVersion, "/") {
			api = path.Join("/api", kind.apiVersion)
		}
		var group errgroup.Group
		for _, member := range f.direct {
			group.Go(func() error {
				return member.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).AbsPath(api).
					Namespace(namespaceOf(f, application)).Resource(kind.resource().Resource).Name(part).
					Param("fieldManager", "bench").Param("force", "true").
					Body([]byte(files[names[i]])).Do(ctx).Error()
			})
		}
		return group.Wait()
	})
}
