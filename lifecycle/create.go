package lifecycle

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/state"
)

// create makes a new object, and runs its create steps.
func (o *operation) create() error {
	r := o.resource()
	w, err := r.wanted(o.now.scope(o.group.node, o.key, nil))
	if err != nil {
		return err
	}
	o.given = w.inputs
	o.record = state.Record{
		ID: uuid.NewString(), Name: o.group.name, Key: o.key,
		Triggers: w.triggers, Inputs: w.inputs, Definition: o.group.definition,
	}
	if o.old != nil && interrupted(o.old) {
		o.record.Work = workOf(o.old)
	}
	predecessor := o.predecessor()
	if predecessor != nil {
		o.record.Pending = predecessor.Pending
	}
	if r.Create != nil {
		err = o.callCreate(predecessor)
		if err != nil && len(o.record.Values) == 0 {
			return err
		}
	}
	o.result.Values = o.self()

	// Save as tainted first: a crash below must not leave a half-provisioned
	// object looking healthy.
	provisions := err == nil && r.hasSteps(OnCreate)
	o.record.Tainted = provisions || err != nil
	if !o.record.Tainted {
		o.awaitCheck()
	}
	if provisions {
		o.record.Revision = revisions(o.record.ID, nil)[0]
	}
	o.triggerWatchers()
	o.succeed(predecessor, o.record)
	if r.Create != nil {
		o.newHosts = newHosts{ledger: o.ledger, created: o.record.Values, met: map[string]bool{}}
		err = join(err, o.forgetFormerMachine())
	}
	if r.Create != nil || provisions {
		err = join(err, o.ledger.Sync())
	}
	if err != nil {
		return err
	}
	if !provisions {
		return o.passCheck(r.Create != nil)
	}
	if err := o.runSteps(o.selection(false)); err != nil {
		return err
	}
	return o.finish(true)
}

// predecessor returns the record of the object that is being replaced, unless
// that has gone without leaving anything open.
func (o *operation) predecessor() *state.Record {
	if o.old == nil {
		return nil
	}
	return o.ledger.latest(o.old.ID)
}

// succeed puts record at the address of its predecessor, in one write.
func (o *operation) succeed(predecessor *state.Record, record state.Record) {
	switch {
	case predecessor == nil, record.Deposed:
		o.ledger.put(record)
	case o.createsFirst():
		deposed := *predecessor
		deposed.Deposed = true
		o.ledger.put(record, deposed)
	default:
		o.ledger.write([]state.Record{record}, predecessor.ID)
	}
}

// callCreate calls Create under a record that tells of it if the process dies.
func (o *operation) callCreate(predecessor *state.Record) error {
	intent := o.record
	intent.Tainted, intent.Creating = true, true
	intent.Deposed = o.createsFirst() // the old object keeps its address for now
	o.succeed(predecessor, intent)

	var values Values
	err := o.ledger.Sync()
	if err == nil {
		err = within(o.ctx, 0, func(ctx context.Context) (err error) {
			scope, end := o.scope(o.now).checked()
			defer end()
			values, err = o.resource().Create(ctx, scope)
			return err
		})
	}
	addSecrets(o.secrets, values)
	o.record.Values = merge(values)

	madeNothing := err != nil && len(values) == 0 && !errors.Is(err, ErrPanic)
	if madeNothing {
		var restored []state.Record
		if predecessor != nil {
			restored = append(restored, *predecessor)
		}
		o.ledger.write(restored, intent.ID)
		o.ledger.SyncSoon()
	}
	return err
}

// forgetFormerMachine does not wait for a step to connect, since the object may
// have none, and its dependents would then meet the old key.
func (o *operation) forgetFormerMachine() error {
	settings := o.resource().Connection
	if settings == nil || !o.ledger.knowsHostKeys() {
		return nil
	}
	return catch(func() error {
		scope, end := o.scope(o.now).checked()
		defer end()
		config := settings(scope)
		// Bad settings are for the steps to report, which may yet complete them.
		conn, err := connection.New(config)
		if err == nil {
			o.newHosts.forgetFormerKey(config.Host, conn)
			_ = conn.Close() // it has not dialled
		}
		return nil
	})
}
