package lifecycle

import (
	"context"
	"fmt"
)

// destroy does away with the old object. For [Forget], only its record goes.
func (o *operation) destroy() error {
	o.record = *o.ledger.latest(o.old.ID)
	o.given = o.record.Inputs
	o.result.Values = o.self()
	hasEffects := o.runsDestroySteps() || o.callsDestroy()

	// If this fails halfway, the object no longer serves, and must come first.
	if hasEffects && o.batch > 0 && !o.record.Tainted {
		o.record.Unfinished = true
		if err := o.store(true); err != nil {
			return err
		}
	}
	if err := o.runDestroySteps(); err != nil {
		return err
	}
	if o.callsDestroy() {
		if err := within(o.ctx, 0, o.callDestroy); err != nil {
			return err
		}
	}
	o.dropRecord()
	if !hasEffects {
		return nil
	}
	if err := o.ledger.Sync(); err != nil {
		return fmt.Errorf("destroyed, but still recorded: %w", err)
	}
	return nil
}

func (o *operation) callDestroy(ctx context.Context) error {
	scope := o.before.scope(o.group.node, o.key, o.result.Values)
	scope.incomplete = o.record.Tainted
	scope, end := scope.checked()
	defer end()
	return o.resource().Destroy(ctx, scope)
}

// dropRecord leaves a tainted record where a replacement has something to
// inherit, until that takes its place.
func (o *operation) dropRecord() {
	if o.action != Replace || o.createsFirst() || o.record.Pending.IsZero() {
		o.ledger.remove(o.record.ID)
		return
	}
	o.record.Tainted = true
	forgetProgress(&o.record)
	o.ledger.put(o.record)
	o.ledger.releaseHostKeys(o.record.ID)
}

// runDestroySteps also reports those that are skipped.
func (o *operation) runDestroySteps() error {
	if !o.runsDestroySteps() {
		for _, s := range o.destroySteps() {
			skipped := StepResult{Number: s.Number, Name: s.Name, Status: Skipped, Reason: s.Skip}
			o.result.Steps = append(o.result.Steps, skipped)
			o.report(StepFinished{Origin{o.result.Address, s.Number, s.Name}, skipped})
		}
		return nil
	}
	list := o.stepList(o.before, selection{when: OnDestroy})
	list.scope.incomplete = o.record.Tainted
	_, list.skip = o.destroySkip()
	list.save = func(wait bool) error {
		o.record.Pending = list.pending
		return o.store(wait)
	}
	err := list.run(o.ctx)
	o.result.Steps, o.result.Values = list.results, list.scope.Self
	if err != nil && o.ctx.Err() == nil && list.logins.unreachable.Load() {
		return fmt.Errorf("%w; if the host is gone for good, %s", err, o.wayPastDestroyStep(list))
	}
	return err
}

func (o *operation) wayPastDestroyStep(list *stepList) string {
	failed := list.results[len(list.results)-1]
	if list.steps[failed.Number-1].Always {
		return "set the step to continue on failure"
	}
	return fmt.Sprintf("taint %s to skip its destroy steps, or forget it", o.address())
}
