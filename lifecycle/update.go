package lifecycle

import (
	"context"
	"fmt"
	"slices"
)

// keep is every action that keeps the object: an update, a resume or a move.
func (o *operation) keep() error {
	r := o.resource()
	w, err := r.wanted(o.now.scope(o.group.node, o.key, nil))
	if err != nil {
		return err
	}
	o.record = *o.old
	o.record.Definition = o.group.definition
	o.record.Triggered = false // it watches nothing any more
	o.record.Triggers, o.given = r.kept(o.old, w)
	if err := checkPlanned(o.old.Triggers, o.record.Triggers); err != nil {
		return err
	}
	o.result.Values = o.self()

	updating := r.updatable() && (o.mustUpdate || changedNames(o.old.Inputs, o.given) != nil)
	if o.action == Resume {
		if err := checkSettings(o.old, r.Steps, updating, o.scope(o.now)); err != nil {
			return err
		}
	}
	if updating {
		if err := o.callUpdate(); err != nil {
			return err
		}
	}
	hasEffects := updating || o.action == Resume
	if hasEffects {
		if err := o.runSteps(o.selection(updating)); err != nil {
			return err
		}
	}
	o.triggerWatchers()
	return o.finish(hasEffects)
}

// callUpdate first marks the object, which may be left half changed: it needs
// another update then, even if its inputs are set back.
func (o *operation) callUpdate() error {
	o.record.Unfinished = true
	if err := o.store(true); err != nil {
		return err
	}
	r := o.resource()
	var values Values
	err := within(o.ctx, 0, func(ctx context.Context) (err error) {
		scope, end := o.scope(o.now).checked()
		defer end()
		switch {
		case r.Update != nil:
			err = r.Update(ctx, scope)
		case r.UpdateValues != nil:
			values, err = r.UpdateValues(ctx, scope)
		}
		return err
	})
	if len(values) == 0 {
		return err
	}
	return join(err, o.renew(values))
}

// renew stores what UpdateValues has returned, also with an error: it is true
// of the object either way.
func (o *operation) renew(values Values) error {
	addSecrets(o.secrets, values)
	before := o.record.Values
	o.record.Values = merge(before, values)
	o.result.Values = o.self()
	if err := o.store(true); err != nil {
		return err
	}
	for _, name := range changedNames(before, o.record.Values) {
		if !slices.Contains(o.resource().Renewed, name) {
			return fmt.Errorf("UpdateValues changed %q, which the plan took as known: add it to Renewed", name)
		}
	}
	return nil
}
