package access

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAnAgentsPodTellsWhichStepItDoesNotGetPast(t *testing.T) {
	container := func(fields string) string { return "containerStatuses: [{image: agent, " + fields + "}]" }
	for _, test := range []struct {
		status string
		want   Obstacle
		why    string
	}{
		{`conditions: [{type: PodScheduled, status: "False", message: tainted}]`, ObstaclePod, "no node: tainted"},
		{container("state: {waiting: {reason: ContainerCreating}}"), ObstaclePod, "being created"},
		{container("state: {waiting: {reason: ErrImagePull, message: denied}}"), ObstacleImage, "pulled: denied"},
		{container("state: {waiting: {reason: InvalidImageName}}"), ObstacleImage, "cannot be pulled"},
		{container("state: {waiting: {reason: CreateContainerError, message: odd}}"), ObstacleProgram, "odd"},
		{container("state: {running: {}}, lastState: {terminated: {exitCode: 2}}"), ObstacleProgram, "code 2"},
		{container("state: {running: {}}"), ObstacleConnection, "has not connected"},
	} {
		var status corev1.PodStatus
		if err := yaml.UnmarshalStrict([]byte(test.status), &status); err != nil {
			t.Fatal(err)
		}
		if got, why := obstacleOf(status); got != test.want || !strings.Contains(why, test.why) {
			t.Errorf("%s: got %d, %q", test.status, got, why)
		}
	}
}
