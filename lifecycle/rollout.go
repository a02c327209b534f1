package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// A Rollout changes many machines a batch at a time. The zero value is none.
//
// A batch starts when all of the one before have ended. In a [Resource], the
// instances that are tainted, unfinished or new have the first batches to
// themselves, so that none that serves goes down while they are being mended.
type Rollout struct {
	// Batch is how many are changed together.
	Batch int

	// MaxFailures is how many may fail. After one more, the later batches are
	// left untouched, and reported as skipped.
	MaxFailures int
}

func (r Rollout) validate() error {
	switch {
	case r.Batch < 0 || r.MaxFailures < 0:
		return errors.New("a rollout's Batch and MaxFailures cannot be negative")
	case r.Batch == 0 && r.MaxFailures > 0:
		return errors.New("a rollout with MaxFailures needs a Batch")
	}
	return nil
}

// A budget counts the failures of one rollout.
type budget struct {
	rollout  Rollout
	failures atomic.Int64
}

// haltReason says why the next batch must not start, if it must not.
func (b *budget) haltReason() string {
	failures := b.failures.Load()
	switch {
	case b.rollout.Batch == 0 || failures <= int64(b.rollout.MaxFailures):
		return ""
	case failures == 1:
		return "the rollout stopped after 1 failure"
	}
	return fmt.Sprintf("the rollout stopped after %d failures", failures)
}

// neighbours is what lies on either side of a group, however indirectly.
type neighbours struct {
	// destroyedDependency, unless nil, is one whose old objects go before it is
	// applied. All old objects of the group must have gone by then.
	destroyedDependency *group

	dependentChanges bool
}

// planStages decides when each old object goes, and makes the batches.
func (p *planner) planStages() (errs []error) {
	around := make([]neighbours, len(p.groups))
	for _, n := range p.layout.dependentsFirst {
		changes := around[n.index].dependentChanges || p.groupOf(n).changes
		for _, d := range n.goesBefore {
			around[d.index].dependentChanges = around[d.index].dependentChanges || changes
		}
	}
	for _, n := range slices.Backward(p.layout.dependentsFirst) {
		for _, d := range n.goesBefore {
			found := around[d.index].destroyedDependency
			if p.groupOf(d).destroysFirst() {
				found = p.groupOf(d)
			}
			if found != nil {
				around[n.index].destroyedDependency = found
			}
		}
	}
	for _, g := range p.groups {
		if !g.declared() || p.options.Destroy || g.resource.Rollout.Batch == 0 {
			p.stageAtOnce(g)
		} else if err := stageRollout(g, around[g.index]); err != nil {
			errs = append(errs, at(g.name, err))
		}
	}
	p.warnOfOutages()
	return errs
}

func (g *group) replaces() bool {
	return g.modifies && slices.ContainsFunc(g.instances, func(d *decision) bool { return d.action == Replace })
}

// destroysFirst reports whether g destroys an object before it is applied.
func (g *group) destroysFirst() bool {
	destroys := slices.ContainsFunc(g.leaving, func(d *decision) bool { return d.action == Destroy })
	return !g.createsFirst && (destroys || g.replaces())
}

func (p *planner) stageAtOnce(g *group) {
	when := early
	if g.createsFirst && !p.options.Destroy {
		when = late
	}
	g.setStages(when, when)
}

func (g *group) setStages(replaced, leaving stage) {
	for _, d := range g.instances {
		if d.action == Replace {
			d.destroyed = replaced
		}
	}
	for _, d := range g.leaving {
		d.destroyed = leaving
	}
}

func stageRollout(g *group, around neighbours) error {
	var failed, absent, serving []*decision
	for _, d := range g.instances {
		switch {
		case d.action == "" || d.action == Move:
		case d.old == nil:
			absent = append(absent, d)
		case d.old.Tainted || d.old.Unfinished || d.old.Unchecked:
			failed = append(failed, d)
		default:
			serving = append(serving, d)
		}
	}
	down := slices.Concat(failed, absent)
	order := [][]*decision{down, serving, g.leaving}

	blocker := around.destroyedDependency
	switch {
	case g.createsFirst && around.dependentChanges:
		g.setStages(late, late)
	case g.createsFirst:
		g.setStages(lateInBatch, late)
	case blocker == nil:
		g.setStages(inBatch, inBatch)
	case g.replaces():
		return fmt.Errorf("it cannot be replaced a batch at a time: it depends on %s, whose old objects go first, "+
			"and all of its own would have to go before those; set CreateBeforeDestroy on %[1]s, or change one of them at a time", blocker.name)
	default:
		g.setStages(never, early)
		order = [][]*decision{g.leaving, down, serving}
	}
	for _, decisions := range order {
		for batch := range slices.Chunk(decisions, g.resource.Rollout.Batch) {
			g.batches = append(g.batches, batch)
			for _, d := range batch {
				d.batch = len(g.batches)
			}
		}
	}
	return nil
}

// warnOfOutages names the dependents that are down for the whole of a rollout.
func (p *planner) warnOfOutages() {
	for _, g := range p.groups {
		rolling := slices.IndexFunc(g.deps, func(d *node) bool { return len(p.groupOf(d).batches) > 1 })
		if rolling < 0 {
			continue
		}
		goesDown := func(d *decision) bool {
			return d.destroyed == early && (d.callsDestroy() || d.runsDestroySteps())
		}
		if slices.ContainsFunc(g.instances, goesDown) {
			p.warnings = append(p.warnings, fmt.Sprintf(
				"%s is destroyed before the rollout of %s begins, and made again only after it ends", g.name, g.deps[rolling].name))
		}
	}
}
