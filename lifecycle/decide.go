package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var errProtected = errors.New("prevent_destroy is set, but the plan would destroy it")

// decideLeaving picks the action for an object that has no instance.
func (p *planner) decideLeaving(d *decision) error {
	r, old := d.resource(), d.old
	reason := p.leavingReason(d)
	d.action = Destroy
	d.reasons = append(d.reasons, reason)
	switch {
	case r != nil && r.Removed == Forget:
		d.action = Forget
	case old.Creating: // there is nothing to call Destroy with, or to protect
	case old.HasDestroy && (r == nil || r.Removed != "" && r.Destroy == nil):
		return errors.New("it had a Destroy function and is no longer declared with one: declare it as removed, or forget it")
	case r != nil && r.PreventDestroy && !old.Deposed:
		return fmt.Errorf("%w (%s)", errProtected, reason)
	}
	return nil
}

func (p *planner) leavingReason(d *decision) string {
	switch r := d.resource(); {
	case r == nil:
		return "it is no longer declared"
	case r.Removed != "":
		return "it is declared as removed"
	case p.options.Destroy:
		return "everything is to be destroyed"
	case d.old.Creating:
		return "its creation never finished"
	case d.old.Deposed:
		return "it has been replaced"
	}
	return "its key is gone"
}

// causes are the reasons to change an object.
type causes struct {
	replace, update []string
	askedToReplace  bool
}

// decideInstance picks the action for an instance that is to exist.
func (p *planner) decideInstance(d *decision) error {
	r := d.resource()
	scope := p.view.scope(d.group.node, d.key, nil)
	scope.reading = new(reading)
	w, err := r.wanted(scope)
	if err != nil {
		return err
	}
	d.guessed = scope.reading.unknown
	c, err := p.outsideCauses(d, w.watches)
	if err != nil {
		return err
	}
	if d.old == nil {
		d.action, d.reasons = Create, []string{"it is new"}
	} else if err := p.decideExisting(d, w, c); err != nil {
		return err
	}
	if d.makesObject() {
		d.triggers, d.inputs = w.triggers, w.inputs
	}
	if r.Check == nil {
		return nil
	}
	return r.callCheck(p.view.scope(d.group.node, d.key, nil), d.planned())
}

// outsideCauses are those that lie in the options and in other resources.
func (p *planner) outsideCauses(d *decision, watches []Watch) (c causes, err error) {
	const asked = "it was asked for"
	c.askedToReplace = p.toReplace.meet(d.address())
	if c.askedToReplace {
		c.replace = []string{asked}
	}
	byAddress, byName := p.toUpdate.meet(d.address()), p.toUpdate.meet(d.group.name)
	if byAddress || byName {
		if !d.resource().updatable() {
			return c, errors.New("an update is asked for, and it has neither an Update function nor update steps")
		}
		c.update = []string{asked}
	}
	for _, w := range watches {
		fired, err := p.firedBy(w, d.group.node)
		if err != nil {
			return c, err
		}
		if fired == nil {
			continue
		}
		c.replace = append(c.replace, w.Address+" changes")
		if d.old != nil {
			fired.ids = append(fired.ids, d.old.ID)
		}
	}
	if len(watches) > 0 && d.old != nil && d.old.Triggered {
		c.replace = append(c.replace, "what it watches has changed")
	}
	return c, nil
}

// firedBy returns the watchers of the change that fires a watch of n, or nil if
// it does not fire.
func (p *planner) firedBy(w Watch, n *node) (*watchers, error) {
	name, key := splitAddress(w.Address)
	dependency := n.dependency(name)
	if dependency == nil {
		return nil, fmt.Errorf("ReplaceTriggeredBy names %s, which is not in DependsOn", name)
	}
	counts := func(d *decision) bool {
		if !d.modifies() {
			return false
		}
		before, _ := instanceOf(d.old)
		return w.Changed == nil || w.Changed(before, d.planned())
	}
	watched := p.groupOf(dependency)
	switch {
	case key != "" && watched.byKey[key] == nil:
		return nil, fmt.Errorf("there is no instance %s to trigger its replacement", w.Address)
	case key != "" && counts(watched.byKey[key]):
		return &watched.byKey[key].watchers, nil
	case key != "" || !watched.modifies:
		return nil, nil
	case w.Changed == nil || slices.ContainsFunc(watched.instances, counts):
		return &watched.watchers, nil
	}
	return nil, nil
}

// decideExisting picks the action for an instance that has an object.
func (p *planner) decideExisting(d *decision, w wanted, c causes) error {
	r, old := d.resource(), d.old
	d.triggers, d.inputs = r.kept(old, w)
	c.replace = append(c.replace, differences("trigger", old.Triggers, d.triggers)...)
	if old.Unfinished {
		c.update = append(c.update, "its last change did not finish")
	}
	if !old.Tainted {
		c.update = append(c.update, owedUpdateSteps(r.Steps, old.Pending)...)
	}
	d.mustUpdate = c.update != nil
	c.update = append(c.update, differences("input", old.Inputs, d.inputs)...)

	var reasons []string
	switch {
	case old.Tainted && p.options.Resume && old.Revision != "" && !c.askedToReplace:
		if err := p.checkResume(d, c); err != nil {
			return err
		}
		d.action, reasons = Resume, append([]string{"its steps did not finish"}, c.update...)
	case old.Tainted:
		d.action, reasons = Replace, append([]string{"it is tainted"}, c.replace...)
	case c.replace != nil:
		d.action, reasons = Replace, c.replace
	case c.update != nil:
		d.action, reasons = Update, c.update
	}
	d.reasons = append(d.reasons, reasons...)
	d.updates = d.action != Replace && c.update != nil
	if d.action == Replace && r.PreventDestroy && !old.Creating {
		return fmt.Errorf("%w (%s)", errProtected, strings.Join(reasons, ", "))
	}
	return nil
}

// checkResume refuses to go on where what is behind no longer holds.
func (p *planner) checkResume(d *decision, c causes) error {
	steps := d.resource().Steps
	if !sameFinishedSteps(d.old, steps) {
		return cannotResume(append(c.replace, "its steps have changed, other than by mending the unfinished ones")...)
	}
	if c.replace != nil {
		return cannotResume(c.replace...)
	}
	resumed := *d.old
	resumed.Inputs = d.inputs
	return checkSettings(d.old, steps, c.update != nil, p.view.scope(d.group.node, d.key, resumed.Self()))
}
