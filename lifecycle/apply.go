package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/internal/dag"
	"github.com/purvey/purvey/lifecycle/state"
)

// An applier carries out a course.
type applier struct {
	*reporter
	course *course
	ctx    context.Context
	stop   context.CancelCauseFunc
	ledger *ledger
	pool   connection.Pool

	// now shows resources as applied so far, and before as they were stored.
	now, before *view

	// applied has the object of each instance whose task is over, by the index
	// of its decision. It is read only by tasks that wait for that one.
	applied []*state.Record

	// watchersMarked is by the index of a node, for the watchers of its group.
	watchersMarked []sync.Once

	mu        sync.Mutex
	results   []ActionResult
	outputs   Values
	errs      []error
	cutOff    bool  // something was not started because ctx had ended
	saveError error // the first
}

func newApplier(ctx context.Context, c *course, r *reporter, w state.Writer) *applier {
	a := &applier{reporter: r, course: c, applied: make([]*state.Record, c.decisions), outputs: Values{}}
	a.watchersMarked = make([]sync.Once, len(c.groups))
	a.ctx, a.stop = context.WithCancelCause(ctx)
	a.now = &view{secrets: r.secrets, keys: c.plannedKeys, instance: a.appliedInstance}
	a.before = &view{secrets: r.secrets, keys: (*node).storedKeys, instance: func(n *node, key string) (Instance, bool) {
		return instanceOf(n.current[key])
	}}
	a.ledger = newLedger(c, func(put []state.Record, remove []string) error {
		// What a cancellation leaves must be saved too.
		err := isolate(func() error { return w.Save(context.WithoutCancel(ctx), put, remove) })
		if err != nil {
			a.saveFailed(err)
		}
		return err
	})
	return a
}

func (a *applier) appliedInstance(n *node, key string) (Instance, bool) {
	d := a.course.groupOf(n).byKey[key]
	if d == nil {
		return Instance{}, false
	}
	return instanceOf(cmp.Or(a.applied[d.index], d.old))
}

// saveFailed stops the apply: work that cannot be recorded must not go on.
func (a *applier) saveFailed(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.saveError == nil {
		a.saveError = err
	}
	a.stop(err)
}

func (a *applier) run(limit int) error {
	defer a.stop(nil)
	a.recordMoves()
	a.dropUndeclaredOutputs()
	unscheduled := newSchedule(a).Run(limit)
	_ = a.pool.Close() // the work is done; a link that ends badly changes nothing

	slices.SortFunc(a.errs, func(x, y error) int { return strings.Compare(x.Error(), y.Error()) })
	if err := a.ledger.Close(); err != nil {
		a.errs = append(a.errs, fmt.Errorf("the latest changes are not recorded: %w", err))
	}
	a.mention(unscheduled)
	a.mention(a.saveError)
	stopped := interruption(a.ctx)
	if a.saveError == nil && (a.cutOff || errors.Is(stopped, ErrPanic)) {
		a.mention(stopped)
	}
	return a.failAll(a.errs)
}

// recordMoves writes all moves at once, so that no failure leaves half of them.
func (a *applier) recordMoves() {
	var moved []state.Record
	for _, r := range a.course.moved {
		moved = append(moved, *r)
	}
	if moved != nil {
		a.ledger.put(moved...)
	}
}

// mention adds cause to the errors, unless one of them already tells of it.
func (a *applier) mention(cause error) {
	if cause != nil && !slices.ContainsFunc(a.errs, func(err error) bool { return errors.Is(err, cause) }) {
		a.errs = append(a.errs, fmt.Errorf("the apply was stopped: %w", cause))
	}
}

func (a *applier) report(e Event) {
	if err := a.emit(e); err != nil {
		a.stop(err)
	}
}

// skipReason says why a task cannot start, if it cannot.
func (a *applier) skipReason(hold string) string {
	if a.ctx.Err() == nil {
		return hold
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cutOff = true
	return "the apply was stopped"
}

// failed notes err, and returns the hold for the tasks that wait for address.
func (a *applier) failed(address string, err error) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.errs = append(a.errs, at(address, err))
	return address + " failed"
}

// quietWork makes a task's work of something that is no action.
func (a *applier) quietWork(address string, do func() error) dag.Work {
	return func(hold string) string {
		if a.skipReason(hold) != "" {
			return hold
		}
		if err := isolate(do); err != nil {
			return a.failed(address, err)
		}
		return ""
	}
}

// confirm looks again at an instance that the plan leaves alone, now that its
// dependencies are applied, and brings its record up to date.
func (a *applier) confirm(d *decision) error {
	r := d.resource()
	w, err := r.wanted(a.now.scope(d.group.node, d.key, nil))
	if err != nil {
		return err
	}
	if d.guessed {
		triggers, inputs := r.kept(d.old, w)
		if err := checkPlanned(merge(d.old.Triggers, d.old.Inputs), merge(triggers, inputs)); err != nil {
			return err
		}
	}
	record := *d.old
	record.Triggers, record.Inputs = d.triggers, d.inputs
	record.Definition = d.group.definition
	record.Triggered = false // it watches nothing any more
	err = catch(func() error { return a.check(d, &record) })
	record.Unchecked = err != nil
	if d.stale() || record.Unchecked != d.old.Unchecked {
		a.ledger.put(record)
		a.applied[d.index] = &record
	}
	return err
}

// confirmKeys catches a Keys function that has built on an unknown value by
// reading it straight from a map, where the plan could not notice.
func (a *applier) confirmKeys(g *group) error {
	keys, err := g.resource.callKeys(a.now.scope(g.node, "", nil))
	if err != nil {
		return err
	}
	unplanned := slices.ContainsFunc(keys, func(key string) bool { return g.byKey[key] == nil })
	if unplanned || len(keys) != len(g.instances) {
		return errors.New("its keys depend on a value that was not known in the plan: apply again")
	}
	return nil
}

func checkPlanned(stored, wanted Values) error {
	if names := changedNames(stored, wanted); names != nil {
		return fmt.Errorf("%q has changed since the plan was made: apply again", names[0])
	}
	return nil
}

func (a *applier) check(d *decision, record *state.Record) error {
	r := d.resource()
	if r.Check == nil {
		return nil
	}
	self, _ := instanceOf(record)
	return r.callCheck(a.now.scope(d.group.node, d.key, nil), self)
}

func outputID(name string) string { return "output." + name }

func (a *applier) dropUndeclaredOutputs() {
	for _, out := range a.course.outputs {
		if v, ok := a.course.storedOutputs[out.Name]; ok {
			a.outputs[out.Name] = v
		}
	}
	for name := range a.course.storedOutputs {
		if _, ok := a.outputs[name]; !ok {
			a.ledger.remove(outputID(name))
		}
	}
}

// outputWork stores an output. If a dependency has failed, the plan's answer
// stands where it is known.
func (a *applier) outputWork(out plannedOutput) dag.Work {
	return func(hold string) string {
		planned, exists := a.course.plannedOutputs[out.Name]
		if hold != "" && !planned.Unknown && a.skipReason("") == "" {
			a.storeOutput(out.Name, planned, exists)
			return ""
		}
		return a.quietWork(out.node.name, func() error {
			v, err := out.evaluate(a.now)
			if err == nil {
				a.storeOutput(out.Name, v, !isNull(v))
			}
			return err
		})(hold)
	}
}

func (a *applier) storeOutput(name string, v Value, exists bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old, existed := a.outputs[name]
	switch {
	case exists && (!existed || v != old):
		a.outputs[name] = v
		a.ledger.put(state.Record{ID: outputID(name), Name: name, Output: &v})
	case !exists && existed:
		delete(a.outputs, name)
		a.ledger.remove(outputID(name))
	}
}
