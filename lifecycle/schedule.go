package lifecycle

import "github.com/purvey/purvey/lifecycle/internal/dag"

// gates order a group's tasks among those of other groups. An apply has three
// stages: early destruction, from dependents down; creation and updates, from
// dependencies up; and late destruction, down again. No task waits for one of
// a later stage, so they cannot form a cycle, and only related tasks wait for
// each other, so the stages overlap. A rollout destroys within the middle stage
// only where planStages has found that nothing waits for that.
type gates struct {
	vacated   *dag.Task // the early objects of all that depends on it are destroyed
	destroyed *dag.Task // and its own, if it has any
	ready     *dag.Task // all that it depends on is applied
	changed   *dag.Task // its own instances, if any changed
	applied   *dag.Task // ready, destroyed and changed
	released  *dag.Task // all that depends on it is destroyed or has moved on
	finished  *dag.Task // and its own late objects are destroyed

	open *dag.Task // its instances may change; nil if none does
}

// A schedule is every task of an apply.
type schedule struct {
	dag.Tasks
	applier *applier
	gates   []gates // by the index of the node

	// By the index of the decision; nil where there is nothing to do.
	making, destroying []*dag.Task
}

func newSchedule(a *applier) *schedule {
	c := a.course
	s := &schedule{
		applier: a, gates: make([]gates, len(c.groups)),
		making: make([]*dag.Task, c.decisions), destroying: make([]*dag.Task, c.decisions),
	}
	for i := range s.gates {
		s.gates[i] = gates{
			vacated: s.Gate(), destroyed: s.Gate(), ready: s.Gate(), changed: s.Gate(),
			applied: s.Gate(), released: s.Gate(), finished: s.Gate(),
		}
	}
	for _, g := range c.groups {
		s.connectGates(g)
		s.addGroup(g)
	}
	for _, out := range c.outputs {
		s.afterDependencies(s.Add(a.outputWork(out)), out.node)
	}
	return s
}

// afterDependencies needs the groups that n depends on to be added already.
func (s *schedule) afterDependencies(t *dag.Task, n *node) {
	for _, dep := range n.deps {
		gate := &s.gates[dep.index]
		if n.parts[dep] == nil {
			t.After(gate.applied)
			continue
		}
		t.After(gate.ready)
		for _, key := range n.parts[dep] {
			if d := s.applier.course.groupOf(dep).byKey[key]; d != nil {
				t.After(s.making[d.index])
			} else {
				t.After(gate.applied)
			}
		}
	}
}

func (s *schedule) connectGates(g *group) {
	own := &s.gates[g.index]
	own.applied.After(own.ready, own.destroyed, own.changed)
	own.finished.After(own.released, own.destroyed, own.changed)
	s.afterDependencies(own.ready, g.node)
	if g.changes {
		own.open = s.Gate()
		own.open.After(own.ready, own.vacated)
	}
	for _, dep := range g.goesBefore {
		other := &s.gates[dep.index]
		other.vacated.After(own.vacated, own.destroyed)
		other.released.After(own.finished)
		if g.changes {
			own.open.After(other.destroyed)
		}
	}
	if g.keysMayChange {
		confirmed := s.Add(s.applier.quietWork(g.name, func() error { return s.applier.confirmKeys(g) }))
		confirmed.After(own.ready)
		own.applied.After(confirmed)
		if g.changes {
			own.open.After(confirmed)
		}
	}
}

func (s *schedule) addGroup(g *group) {
	var spent *budget
	if g.batches != nil {
		spent = &budget{rollout: g.resource.Rollout}
	}
	for _, d := range g.instances {
		if d.action == "" {
			s.addConfirmation(d)
		} else {
			s.addChange(d, spent)
		}
	}
	for _, d := range g.leaving {
		s.addLeaving(d, spent)
	}
	s.chainBatches(g, spent)
}

func (s *schedule) addConfirmation(d *decision) {
	if !d.group.dependencyChanges && !d.stale() && !d.old.Unchecked {
		return
	}
	own := &s.gates[d.group.index]
	t := s.Add(s.applier.quietWork(d.address(), func() error { return s.applier.confirm(d) }))
	t.After(own.ready)
	own.applied.After(t)
	if d.old.Unchecked { // its change is not over, so the old objects that waited for it still do
		own.changed.After(t)
	}
	s.making[d.index] = t
}

func (s *schedule) addJob(d *decision, action Action, spent *budget) *dag.Task {
	j := &job{applier: s.applier, decision: d, kind: action, spent: spent}
	t := s.Add(j.work)
	t.Exited = j.exited
	return t
}

func (s *schedule) addChange(d *decision, spent *budget) {
	own := &s.gates[d.group.index]
	action := d.action
	if action == Replace {
		action = Create
	}
	making := s.addJob(d, action, spent)
	making.After(own.open)
	own.changed.After(making)
	s.making[d.index] = making

	switch d.destroyed {
	case early, inBatch:
		making.After(s.addDestruction(d, Destroy, spent))
	case late, lateInBatch:
		s.addDestruction(d, Destroy, spent).After(making)
	}
}

func (s *schedule) addLeaving(d *decision, spent *budget) {
	t := s.addDestruction(d, d.action, spent)
	if d.destroyed != late {
		return
	}
	successor := d.group.byKey[d.key]
	if successor == nil {
		t.After(s.gates[d.group.index].changed)
	} else { // a deposed object serves until its successor is healthy
		t.After(s.making[successor.index])
	}
}

func (s *schedule) addDestruction(d *decision, action Action, spent *budget) *dag.Task {
	own := &s.gates[d.group.index]
	t := s.addJob(d, action, spent)
	s.destroying[d.index] = t
	switch d.destroyed {
	case early:
		t.After(own.vacated)
		own.destroyed.After(t)
	case inBatch:
		t.After(own.open)
		own.changed.After(t)
	default:
		t.After(own.released, own.ready)
		own.finished.After(t)
	}
	return t
}

// chainBatches makes each batch wait for the one before. The task between two
// passes on no single failure, only that the budget is spent.
func (s *schedule) chainBatches(g *group, spent *budget) {
	var previous *dag.Task
	for _, batch := range g.batches {
		end := s.Add(func(string) string { return spent.haltReason() })
		for _, d := range batch {
			tasks := []*dag.Task{s.making[d.index]}
			// A late object of a replacement waits for dependents, and they wait for all batches.
			if d.leaves() || d.destroyed != late {
				tasks = append(tasks, s.destroying[d.index])
			}
			for _, t := range tasks {
				if t != nil {
					t.After(previous)
					end.After(t)
				}
			}
		}
		previous = end
	}
}
