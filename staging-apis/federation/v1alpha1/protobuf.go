package v1alpha1

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// withRoom returns a list with room for the entries that begin some protobuf data. The generated decoder of
// status.clusters calls it, because growing that list entry by entry is a large part of all that a busy hub allocates.
func withRoom(list []ClusterStatus, data []byte) []ClusterStatus {
	if len(list) < cap(list) {
		return list
	}
	first, _, _ := protowire.ConsumeTag(data)
	for entries := 0; ; entries++ {
		number, _, size := protowire.ConsumeField(data)
		if size < 0 || number != first {
			return slices.Grow(list, entries)
		}
		data = data[size:]
	}
}
