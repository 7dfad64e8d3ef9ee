package apply

import (
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// parts are the helpers of one Sync or Preview. Each has one job, and calls only those that it is given
// in newParts, which all come before it here. They lie in one struct so that they cost one allocation.
type parts struct {
	scope  scope
	roster roster
	ledger ledger

	// These look at objects.
	keptFields keptFields
	examiner   examiner
	obstacles  obstacles
	managers   managers
	pods       podWatcher
	tenants    tenantGuard
	judge      judge

	// These bring listed objects and hooks to the member.
	waves     waves
	writer    writer
	deliverer deliverer
	needs     needs
	remover   remover
	sweeper   sweeper
	earlier   earlierHooks
	hooks     hookRunner

	// These take away what the Bundle no longer lists.
	inventory   inventory
	pruneLimit  pruneLimit
	holders     holders
	uninstaller uninstaller
	pruner      pruner

	reporter reporter
}

// spareParts are those of syncs that have ended. New ones would be a tenth of all that a delivery allocates.
var spareParts = sync.Pool{New: func() any {
	return &parts{roster: roster{wanted: map[manifest.ID]*task{}}}
}}

// maxSpareObjects is the size of the largest Bundle whose parts are used again. A table never shrinks.
const maxSpareObjects = 8

// recycle lets another sync use the parts.
func (p *parts) recycle() {
	wanted := p.roster.wanted
	if len(wanted) > maxSpareObjects {
		return
	}
	clear(wanted)
	*p = parts{roster: roster{wanted: wanted}}
	spareParts.Put(p)
}

func newParts(cluster *member.Cluster, in Input, memory *Memory) *parts {
	p := spareParts.Get().(*parts)
	s := &p.scope
	s.begin(cluster, in, memory)
	p.roster.scope = s
	p.ledger = ledger{scope: s, inStatus: record.FromStatus(in.Had().Jobs, cluster.ID())}

	p.keptFields = keptFields{scope: s}
	p.examiner = examiner{scope: s, roster: &p.roster, keptFields: &p.keptFields, checks: in.healthChecks()}
	p.obstacles = obstacles{scope: s}
	p.managers = managers{scope: s}
	p.pods = podWatcher{scope: s, examiner: &p.examiner}
	p.tenants = tenantGuard{scope: s}
	p.judge = judge{
		scope: s, roster: &p.roster, ledger: &p.ledger, examiner: &p.examiner, keptFields: &p.keptFields,
		obstacles: &p.obstacles, policy: s.policy(),
	}

	p.waves = waves{scope: s, roster: &p.roster, ledger: &p.ledger}
	p.writer = writer{
		scope: s, examiner: &p.examiner, keptFields: &p.keptFields, obstacles: &p.obstacles, managers: &p.managers,
	}
	p.deliverer = deliverer{
		scope: s, roster: &p.roster, ledger: &p.ledger, waves: &p.waves, tenants: &p.tenants, judge: &p.judge,
		examiner: &p.examiner, managers: &p.managers, writer: &p.writer,
	}
	p.needs = needs{scope: s, roster: &p.roster}
	p.remover = remover{scope: s, ledger: &p.ledger, judge: &p.judge, needs: &p.needs, writer: &p.writer}
	p.sweeper = sweeper{scope: s, remover: &p.remover, writer: &p.writer}
	p.earlier = earlierHooks{scope: s, roster: &p.roster, judge: &p.judge, writer: &p.writer}
	p.hooks = hookRunner{
		scope: s, roster: &p.roster, ledger: &p.ledger, waves: &p.waves, tenants: &p.tenants, judge: &p.judge,
		examiner: &p.examiner, pods: &p.pods, writer: &p.writer, deliverer: &p.deliverer, sweeper: &p.sweeper,
		earlier: &p.earlier,
	}

	p.inventory = inventory{scope: s, roster: &p.roster}
	p.pruneLimit = pruneLimit{scope: s, judge: &p.judge, hold: in.PruneHold}
	p.holders = holders{scope: s, roster: &p.roster, judge: &p.judge, remover: &p.remover}
	p.uninstaller = uninstaller{
		scope: s, roster: &p.roster, ledger: &p.ledger, judge: &p.judge, inventory: &p.inventory,
		earlier: &p.earlier, hooks: &p.hooks, pods: &p.pods, remover: &p.remover,
	}
	p.pruner = pruner{
		scope: s, roster: &p.roster, inventory: &p.inventory, limit: &p.pruneLimit, holders: &p.holders,
		ledger: &p.ledger, sweeper: &p.sweeper, remover: &p.remover, uninstaller: &p.uninstaller,
	}

	p.reporter = reporter{scope: s, roster: &p.roster}
	return p
}
