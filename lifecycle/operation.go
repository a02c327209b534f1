package lifecycle

import (
	"cmp"

	"github.com/purvey/purvey/lifecycle/state"
)

// An operation is the work of a job. It waits for the store only around
// what has effects. Its other writes go along with the next save.
type operation struct {
	*applier
	*decision
	result *ActionResult

	record state.Record // as it is to be stored

	// given are the inputs that functions and steps see. In an update they get
	// into the record only once it has succeeded.
	given Values

	newHosts newHosts
}

func (o *operation) self() Values {
	r := o.record
	r.Inputs = o.given
	return r.Self()
}

func (o *operation) scope(v *view) Scope { return v.scope(o.group.node, o.key, o.self()) }

// store writes the record, and with wait returns once that is durable.
func (o *operation) store(wait bool) error {
	o.ledger.put(o.record)
	if wait {
		return o.ledger.Sync()
	}
	return nil
}

// runSteps runs create or update steps, and stores their progress.
func (o *operation) runSteps(s selection) error {
	r := o.resource()
	list := o.stepList(o.now, s)
	list.newObject = s.when == OnCreate
	var digests []string
	if o.record.Tainted {
		digests = revisions(o.record.ID, r.Steps)
		list.takeSettings = func(number int, settings Values) { noteSettings(&o.record, number, settings, o.secrets) }
	}
	takeProgress := func() {
		o.record.Values = merge(o.record.Values, list.captured)
		o.record.Pending = list.pending
		if o.record.Tainted {
			o.record.Done, o.record.Revision = list.done, digests[list.done]
		}
	}
	list.save = func(wait bool) error {
		takeProgress()
		defer o.ledger.SyncSoon() // otherwise the next step need not wait: the taint is safe
		return o.store(wait)
	}
	err := list.run(o.ctx)
	takeProgress()
	o.result.Steps, o.result.Values = list.results, o.self()
	if err != nil {
		return join(err, o.store(true))
	}
	return nil
}

func (o *operation) stepList(v *view, s selection) *stepList {
	r := o.resource()
	return &stepList{
		reporter: o.reporter, steps: r.Steps, selection: s, scope: o.scope(v), pending: o.record.Pending,
		// Nothing records that destroy steps have begun before.
		work: workOf(&o.record), abandoned: s.when == OnDestroy || o.old != nil && interrupted(o.old),
		checkStep: func(step *Step) error { return step.checkCapture(o.record.Triggers, o.given) },
		logins: logins{
			settings: r.Connection,
			pool:     &o.pool,
			onNew:    o.newHosts.forgetFormerKey,
			remember: objectKeys{ledger: o.ledger, id: o.record.ID, isNew: o.result.Action == Create},
		},
	}
}

// triggerWatchers marks the objects that this change replaces. It must come just
// before the write after which no plan shows the change: any later and a kill
// would lose their replacement, any earlier and a change that never came about
// would cause one.
func (o *operation) triggerWatchers() {
	if !o.modifies() {
		return
	}
	o.ledger.markTriggered(o.watchers.ids)
	o.watchersMarked[o.group.index].Do(func() { o.ledger.markTriggered(o.group.watchers.ids) })
}

// finish records that the work has succeeded, and then asks Check.
func (o *operation) finish(wait bool) error {
	clearTaint(&o.record)
	o.record.Inputs = o.given
	o.awaitCheck()
	if err := o.store(wait); err != nil {
		return err
	}
	return o.passCheck(wait)
}

// awaitCheck marks an object whose work is done until Check has passed.
// Otherwise the next apply would take it as healthy, and go on to the next
// batch, to its dependents and to destroying its predecessor.
func (o *operation) awaitCheck() {
	hasCheck := o.resource().Check != nil
	o.record.Unfinished = hasCheck && o.batch > 0
	o.record.Unchecked = hasCheck && o.batch == 0
}

// passCheck shows the object to its dependents, and asks Check.
func (o *operation) passCheck(wait bool) error {
	o.applied[o.index] = o.ledger.latest(o.record.ID)
	if o.resource().Check == nil {
		return nil
	}
	if err := o.check(o.decision, &o.record); err != nil {
		return err
	}
	o.record.Unfinished, o.record.Unchecked = false, false
	return o.store(wait && o.batch > 0) // outside a rollout, a kill only has Check asked again
}

// interrupted reports whether an object's steps may have left commands running.
func interrupted(r *state.Record) bool { return r.Tainted || r.Unfinished }

func workOf(r *state.Record) string { return cmp.Or(r.Work, r.ID) }
