package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/purvey/purvey/lifecycle/internal/mask"
	"github.com/purvey/purvey/lifecycle/state"
)

// A planner makes a course.
type planner struct {
	*course
	layout  *layout
	options Options
	view    *view

	instances           int // that are to exist, so far
	toReplace, toUpdate requests
}

// requests are the addresses in an option. Each is true once it has been met.
type requests map[string]bool

func newRequests(addresses []string) requests {
	r := requests{}
	for _, address := range addresses {
		r[address] = false
	}
	return r
}

// meet reports whether address is asked for, and notes that it exists.
func (r requests) meet(address string) bool {
	_, asked := r[address]
	if asked {
		r[address] = true
	}
	return asked
}

func (r requests) unmet() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(address string) bool { return r[address] })
}

// decide links the graph to its records, and plans.
func (g Graph) decide(ctx context.Context, o Options, records []state.Record, r *reporter) (*course, error) {
	objects, outputs := separate(records)
	addSecrets(r.secrets, outputs)
	for _, object := range objects {
		err := catch(func() error {
			g.addStoredSecrets(r.secrets, object)
			return nil
		})
		if err != nil {
			return nil, r.fail(object.Address(), err)
		}
		doubtFormat1(object)
	}
	layout, err := link(g.Resources, objects)
	if err != nil {
		return nil, r.fail("", err)
	}
	p := &planner{
		course: &course{
			groups: make([]*group, len(layout.nodes)), moved: slices.Clip(layout.moves.edited),
			storedOutputs: outputs, plannedOutputs: Values{},
		},
		layout: layout, options: o, toReplace: newRequests(o.Replace), toUpdate: newRequests(o.Update),
	}
	p.view = &view{planning: true, secrets: r.secrets, keys: p.plannedKeys, instance: p.plannedInstance}

	errs := p.planGroups(ctx)
	if errs == nil {
		errs = append(p.checkRequests(), p.planStages()...)
	}
	if errs == nil && !o.Destroy {
		errs = p.planOutputs(g.Outputs)
	}
	return p.course, r.failAll(errs)
}

func (g Graph) addStoredSecrets(set *mask.Set, object *state.Record) {
	for _, values := range []Values{object.Triggers, object.Inputs, object.Values} {
		addSecrets(set, values)
		for _, v := range values {
			if v.Secret && g.SecretParts != nil {
				set.Add(g.SecretParts(v)...)
			}
		}
	}
}

func (p *planner) plannedInstance(n *node, key string) (Instance, bool) {
	d := p.groupOf(n).byKey[key]
	if d == nil {
		return Instance{}, false
	}
	return d.planned(), true
}

// planGroups leaves a nil group for a node that fails, and for its dependents.
func (p *planner) planGroups(ctx context.Context) (errs []error) {
	for _, n := range p.layout.nodes {
		if err := interruption(ctx); err != nil {
			return []error{err}
		}
		if slices.ContainsFunc(n.deps, func(d *node) bool { return p.groupOf(d) == nil }) {
			continue
		}
		g, err := p.planGroup(n)
		if err != nil {
			errs = append(errs, err)
		}
		p.groups[n.index] = g
		if p.instances > MaxInstances {
			break
		}
	}
	return errs
}

func (p *planner) planGroup(n *node) (*group, error) {
	g := &group{node: n}
	g.dependencyChanges = slices.ContainsFunc(n.deps, func(d *node) bool { return p.groupOf(d).changes })
	if n.resource != nil {
		g.definition = p.define(n)
	}
	if err := p.addInstances(g); err != nil {
		return nil, at(n.name, err)
	}
	for _, r := range n.records {
		if !r.Deposed && g.byKey[r.Key] != nil || p.followCount(g, r) {
			continue
		}
		d := p.newDecision(g, r.Key, r)
		if err := p.decideLeaving(d); err != nil {
			return nil, at(d.address(), err)
		}
		g.leaving = append(g.leaving, d)
		g.changes = true
	}
	for _, d := range g.instances {
		err := catch(func() error { return p.decideInstance(d) })
		if err != nil {
			return nil, at(d.address(), err)
		}
		g.changes = g.changes || d.action != ""
		g.modifies = g.modifies || d.modifies()
	}
	return g, nil
}

// define works out what the records of n must say of it.
func (p *planner) define(n *node) state.Definition {
	r := n.resource
	definition := state.Definition{CreateBeforeDestroy: r.CreateBeforeDestroy, HasDestroy: r.Destroy != nil}
	for _, dep := range n.deps {
		g := p.groupOf(dep)
		if len(g.instances) > 0 {
			definition.DependsOn = append(definition.DependsOn, dep.name)
		} else { // it leaves no record to carry the order on
			definition.DependsOn = append(definition.DependsOn, g.definition.DependsOn...)
		}
	}
	slices.Sort(definition.DependsOn)
	definition.DependsOn = slices.Compact(definition.DependsOn)
	if r.hasSteps(OnDestroy) {
		definition.DestroySteps = map[int]string{}
	}
	for i := range r.Steps {
		if r.Steps[i].When == OnDestroy {
			definition.DestroySteps[i+1] = r.Steps[i].name()
		}
	}
	return definition
}

func (p *planner) newDecision(g *group, key string, old *state.Record) *decision {
	d := &decision{group: g, index: p.decisions, key: key, old: old}
	p.decisions++
	if old == nil {
		return d
	}
	if former := p.layout.moves.former[old.ID]; former != "" {
		d.action, d.reasons = Move, []string{"it was " + former}
	}
	return d
}

// addInstances gives g an open decision for each of its keys.
func (p *planner) addInstances(g *group) error {
	keys, err := p.keys(g)
	if err != nil {
		return err
	}
	p.instances += len(keys)
	if p.instances > MaxInstances {
		return fmt.Errorf("the graph has more than %d instances", MaxInstances)
	}
	g.byKey = make(map[string]*decision, len(keys))
	for _, key := range keys {
		if g.byKey[key] != nil {
			return fmt.Errorf("the key %q is given twice", key)
		}
		d := p.newDecision(g, key, g.current[key])
		if err := p.layout.moves.checkVacated(d.address()); err != nil {
			return err
		}
		g.byKey[key] = d
		g.instances = append(g.instances, d)
	}
	return nil
}

func (p *planner) keys(g *group) (keys []string, err error) {
	switch {
	case !g.declared() || p.options.Destroy:
		return nil, nil
	case g.resource.Keys == nil:
		return []string{""}, nil
	}
	scope := p.view.scope(g.node, "", nil)
	scope.reading = new(reading)
	err = catch(func() (err error) {
		keys, err = g.resource.callKeys(scope)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case scope.reading.unknown:
		return nil, errors.New("its keys depend on a value that is known only after the apply")
	case slices.Contains(keys, ""):
		return nil, errors.New("a key is empty")
	}
	g.keysMayChange = scope.reading.changing
	return keys, nil
}

// followCount gives r to the instance that it becomes when a count is added or
// taken away, and reports whether there is one.
func (p *planner) followCount(g *group, r *state.Record) bool {
	key, ok := countedKey(r.Key)
	d := g.byKey[key]
	if r.Deposed || !ok || d == nil || d.old != nil {
		return false
	}
	d.old = new(*r)
	d.old.Key = key
	d.action, d.reasons = Move, []string{"it was " + cmp.Or(p.layout.moves.former[r.ID], r.Address())}
	p.moved = append(p.moved, d.old)
	return true
}

func (p *planner) checkRequests() (errs []error) {
	for _, address := range p.toReplace.unmet() {
		p.warnings = append(p.warnings, fmt.Sprintf("there is no instance %s to replace", address))
	}
	for _, address := range p.toUpdate.unmet() {
		if n := p.layout.byName[address]; n == nil || !n.declared() {
			errs = append(errs, fmt.Errorf("there is no instance or resource %s to update", address))
		}
	}
	return errs
}

func (p *planner) planOutputs(outputs []Output) (errs []error) {
	seen := map[string]bool{}
	for _, o := range outputs {
		if o.Name == "" || o.Value == nil || seen[o.Name] {
			errs = append(errs, at("output "+o.Name, errors.New("an output needs a name of its own and a Value function")))
			continue
		}
		seen[o.Name] = true
		if err := p.planOutput(o); err != nil {
			errs = append(errs, at("output "+o.Name, err))
		}
	}
	return errs
}

func (p *planner) planOutput(o Output) error {
	out := plannedOutput{o, &node{name: "output " + o.Name}}
	if err := p.layout.resolve(out.node, o.DependsOn); err != nil {
		return err
	}
	v, err := out.evaluate(p.view)
	if err != nil {
		return err
	}
	p.outputs = append(p.outputs, out)
	if !isNull(v) {
		p.plannedOutputs[o.Name] = v
	}
	return nil
}

func (o plannedOutput) evaluate(view *view) (v Value, err error) {
	scope, end := view.scope(o.node, "", nil).checked()
	defer end()
	scope.reading = new(reading)
	err = catch(func() (err error) {
		v, err = o.Value(scope)
		return err
	})
	v.Unknown = v.Unknown || scope.reading.unknown
	addSecrets(view.secrets, Values{o.Name: v})
	if err == nil && v.Unknown && !view.planning {
		return v, errors.New("its value is still unknown")
	}
	return v, err
}
