package worker

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
)

// oldPool goes once its callers use worker.start.
type oldPool struct{ pacer *pacing.Queue }

func (p oldPool) run(task func()) { p.pacer.Add(pacing.Change, "", task) }

// Yield goes once its callers use Pacer.
func (d *Dispatcher) Yield(ctx context.Context) { d.pacer.Wait(ctx, pacing.Background, "") }
