package room_test

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

func TestRoomThatIsPromisedToAnotherWorkloadIsNotCounted(t *testing.T) {
	const (
		twoCPUs   = "containers: [{resources: {requests: {cpu: 2}}}]"
		memory    = "containers: [{resources: {requests: {memory: 2Gi}}}]"
		onSSD     = oneCPU + ", nodeSelector: {disk: ssd}"
		elsewhere = oneCPU + ", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: DoesNotExist}]}]}}}"
		onePerNode = "containers: [{ports: [{hostPort: 80}], resources: {requests: {cpu: 1}}}]"
	)
	empty := cluster{nodes: twoNodes}
	withQuota := cluster{nodes: twoNodes, quotas: "[{metadata: {name: q}, spec: {hard: {requests.cpu: 5}}}]"}
	for name, c := range map[string]struct {
		cluster  cluster
		first    string
		replicas int32
		second   string
		want     int32
	}{
		"the same pods":         {empty, oneCPU, 6, oneCPU, 2},
		"larger pods":           {empty, oneCPU, 5, twoCPUs, 1},
		"another resource":      {empty, oneCPU, 8, memory, 8},
		"other nodes":           {empty, onSSD, 4, elsewhere, 4},
		"one pod on each node":  {empty, onePerNode, 2, oneCPU, 6},
		"one quota":             {withQuota, onSSD, 4, elsewhere, 1},
		"more than there is":    {empty, oneCPU, 1 << 30, oneCPU, 0},
		"pods that have a node": {cluster{nodes: twoNodes, pods: "[" + ownPod + "]"}, oneCPU, 9, oneCPU, 1},
	} {
		promised := room.Promised{}
		promised.Add(c.cluster.count(t, c.first), c.replicas)
		second := c.cluster.count(t, c.second)
		if got := second.RoomBeside(promised); got != c.want {
			t.Errorf("%s: there is room for %d, want %d", name, got, c.want)
		}
		if got := second.RoomBeside(nil); got != second.Room {
			t.Errorf("%s: with no promise there is room for %d, want %d", name, got, second.Room)
		}
	}
}
