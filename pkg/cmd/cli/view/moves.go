package view

import (
	"fmt"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Moves lists how a rebalance changes each member's place and shares.
func (s Style) Moves(moves []v1alpha1.Move) string {
	places := map[v1alpha1.PlacementChange]cell{
		v1alpha1.PlacementGain: {"gets the Bundle", Good},
		v1alpha1.PlacementLose: {"loses the Bundle", Busy},
	}
	var rows [][]cell
	for _, move := range moves {
		if len(move.Shares) == 0 {
			rows = append(rows, []cell{plain(move.Cluster), places[move.Change], {}, {}})
		}
		for _, share := range move.Shares {
			change := fmt.Sprintf("%d -> %d", share.From, share.To)
			rows = append(rows, []cell{
				plain(move.Cluster), places[move.Change], plain(objectName(share.ObjectReference)), plain(change),
			})
		}
	}
	return s.table([]string{"MEMBER", "PLACE", "WORKLOAD", "REPLICAS"}, rows)
}
