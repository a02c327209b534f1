package lifecycle

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/purvey/purvey/lifecycle/state"
)

// A course is all that planning has decided. The apply only reads it.
type course struct {
	groups    []*group // by the index of their nodes
	decisions int      // how many there are

	// moved are the records that a move changes.
	moved []*state.Record

	outputs                       []plannedOutput
	storedOutputs, plannedOutputs Values
	warnings                      []string
}

type plannedOutput struct {
	Output
	node *node // for its dependencies
}

func (c *course) groupOf(n *node) *group { return c.groups[n.index] }

func (c *course) plannedKeys(n *node) (keys []string) {
	for _, d := range c.groupOf(n).instances {
		keys = append(keys, d.key)
	}
	return keys
}

// A group is the decisions for one node.
type group struct {
	*node
	definition state.Definition

	instances []*decision // for those that are to exist
	byKey     map[string]*decision
	leaving   []*decision // for objects with no instance

	// batches, unless nil, are those of its rollout.
	batches [][]*decision

	watchers watchers // of any of its instances

	changes           bool // some decision has an action
	modifies          bool // some instance is updated or replaced
	dependencyChanges bool
	keysMayChange     bool // Keys has looked at an instance that is to change
}

func (g *group) all() iter.Seq[*decision] {
	if g.leaving == nil {
		return slices.Values(g.instances)
	}
	return slices.Values(slices.Concat(g.instances, g.leaving))
}

// watchers are the objects that a change replaces through a [Watch].
type watchers struct{ ids []string }

// A stage is the part of an apply in which an old object is destroyed.
type stage int

const (
	never stage = iota

	// early is before what it depends on changes.
	early

	// inBatch is in its batch of a rollout, once what it depends on is applied.
	inBatch

	// lateInBatch is in its batch, after its replacement is made.
	lateInBatch

	// late is after its replacement is made and its dependents have moved on.
	late
)

// A decision is the plan for one address.
type decision struct {
	group   *group
	index   int // among all of the course
	key     string
	old     *state.Record // nil if there is none
	action  Action
	reasons []string

	triggers, inputs Values // as planned
	guessed          bool   // the plan rests on an unknown value

	updates    bool // Update and the update steps may run
	mustUpdate bool // and will, even if the inputs turn out the same

	watchers watchers // of this instance alone

	destroyed stage
	batch     int // from 1, or 0 outside a rollout
}

func (d *decision) address() string { return addressOf(d.group.name, d.key) }

func (d *decision) resource() *Resource { return d.group.resource }

func (d *decision) makesObject() bool { return d.action == Create || d.action == Replace }

// modifies reports whether the action fires a watch. A resume alone does not:
// the replacement that it finishes already has.
func (d *decision) modifies() bool {
	return d.action == Update || d.action == Replace || d.action == Resume && d.updates
}

func (d *decision) leaves() bool { return d.action == Destroy || d.action == Forget }

func (d *decision) createsFirst() bool { return d.action == Replace && d.group.createsFirst }

// selection picks the steps that bring the instance about, given whether it
// turns out to be updated.
func (d *decision) selection(updating bool) selection {
	switch {
	case d.makesObject():
		return selection{when: OnCreate}
	case d.action == Resume:
		return selection{when: OnCreate, from: d.old.Done, alsoUpdate: updating}
	}
	return selection{when: OnUpdate}
}

// planned returns the instance as its dependents see it in the plan.
func (d *decision) planned() Instance {
	r := state.Record{Values: Values{idValue: {Unknown: true}}, Triggers: d.triggers, Inputs: d.inputs}
	in := Instance{name: d.group.name, Key: d.key, Action: d.action}
	if !d.makesObject() {
		r.ID = d.old.ID
		r.Values = d.keptValues()
		in.stored = d.old.Inputs
	}
	in.Values = r.Self()
	return in
}

// keptValues are the old object's, with those unknown that an update may renew.
func (d *decision) keptValues() Values {
	if !d.updates {
		return d.old.Values
	}
	values := merge(d.old.Values)
	r := d.resource()
	for _, name := range r.Renewed {
		values[name] = Value{Unknown: true}
	}
	for i := range r.Steps {
		if step := &r.Steps[i]; step.Capture != "" && step.When.overlaps(OnUpdate) {
			values[step.Capture] = Value{Unknown: true}
		}
	}
	return values
}

// stale reports whether an unchanged object's record needs writing all the same.
func (d *decision) stale() bool {
	was, is := d.old.Definition, d.group.definition
	return d.old.Triggered || was.CreateBeforeDestroy != is.CreateBeforeDestroy || was.HasDestroy != is.HasDestroy ||
		!slices.Equal(was.DependsOn, is.DependsOn) || !maps.Equal(was.DestroySteps, is.DestroySteps) ||
		!maps.Equal(d.old.Triggers, d.triggers) || !maps.Equal(d.old.Inputs, d.inputs)
}

// destroySkip says why destroy steps are skipped, if they are: all of them, or
// those that are not marked Always.
func (d *decision) destroySkip() (all, unlessAlways string) {
	switch {
	case d.action == Forget:
		return "the object is forgotten, not destroyed", ""
	case d.old.Creating:
		return "the object's creation never finished", ""
	case d.old.Tainted:
		return "", "the object is tainted"
	case d.old.Deposed, d.createsFirst():
		return "", "the object is replaced under create_before_destroy"
	}
	return "", ""
}

// destroySteps returns those of the old object, with why each is skipped.
func (d *decision) destroySteps() (steps []PlannedStep) {
	all, unlessAlways := d.destroySkip()
	r := d.resource()
	if r == nil || r.Removed != "" && !r.hasSteps(OnDestroy) {
		skip := cmp.Or(all, "the step is no longer declared")
		for _, number := range slices.Sorted(maps.Keys(d.old.DestroySteps)) {
			steps = append(steps, PlannedStep{number, d.old.DestroySteps[number], OnDestroy, skip})
		}
		return steps
	}
	for i := range r.Steps {
		step := &r.Steps[i]
		if step.When != OnDestroy {
			continue
		}
		skip := all
		if !step.Always {
			skip = cmp.Or(all, unlessAlways)
		}
		steps = append(steps, PlannedStep{i + 1, step.name(), OnDestroy, skip})
	}
	return steps
}

func (d *decision) runsDestroySteps() bool {
	return slices.ContainsFunc(d.destroySteps(), func(s PlannedStep) bool { return s.Skip == "" })
}

func (d *decision) callsDestroy() bool {
	r := d.resource()
	return r != nil && r.Destroy != nil && d.action != Forget && !d.old.Creating
}
