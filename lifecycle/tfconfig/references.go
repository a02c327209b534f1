package tfconfig

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/purvey/purvey/lifecycle"
)

var reservedRoots = []string{"var", "local", "self", "count", "each", "path", "terraform", "data", "module"}

// visit is how far a walk has come with something.
type visit int

const (
	unvisited visit = iota
	visiting
	visited
)

// A place says what an expression may refer to.
type place struct {
	resource   *resource // whose instance it is evaluated for, if any
	self       bool
	destroying bool
}

// A resolver checks references, and gathers the resources behind them.
type resolver struct {
	*Config
	*problems
	needs []string
}

// member returns the name after a reference's root, or "".
func member(t hcl.Traversal) string {
	if len(t) > 1 {
		if attribute, ok := t[1].(hcl.TraverseAttr); ok {
			return attribute.Name
		}
	}
	return ""
}

// resourceAddress returns the first two names of a reference.
func resourceAddress(t hcl.Traversal) string { return t.RootName() + "." + member(t) }

func (c *Config) resolveReferences() error {
	p := new(problems)
	for _, name := range sortedKeys(c.locals) {
		c.resolveLocal(p, name)
	}
	for _, name := range sortedKeys(c.variables) {
		v := c.variables[name]
		r := resolver{Config: c, problems: p}
		r.conditions(v.validations, place{})
		if r.needs != nil {
			p.at(v.where, "a variable's validation cannot refer to a resource")
		}
	}
	for _, res := range c.declared {
		r := resolver{Config: c, problems: p}
		r.rollout(res)
		r.resource(res)
		res.needs = r.found()
	}
	for _, name := range sortedKeys(c.outputs) {
		o := c.outputs[name]
		r := resolver{Config: c, problems: p}
		r.expression(o.value, place{})
		r.conditions(o.preconditions, place{})
		r.dependencies(o.dependsOn, "")
		o.needs = r.found()
	}
	return p.err()
}

func (c *Config) resolveLocal(p *problems, name string) []string {
	l := c.locals[name]
	switch l.visit {
	case visiting:
		p.at(l.expr.Range(), "local.%s depends on itself", name)
	case unvisited:
		l.visit = visiting
		r := resolver{Config: c, problems: p}
		r.expression(l.expr, place{})
		l.needs = r.found()
		l.steady = c.isSteady(l.expr)
		l.visit = visited
	case visited:
	}
	return l.needs
}

// rollout must be resolved before anything else of the resource.
func (r *resolver) rollout(res *resource) {
	for _, a := range inOrder(res.rollout) {
		r.expression(a.Expr, place{})
		if r.needs != nil {
			r.at(a.Range, "a rollout cannot refer to a resource")
			return
		}
	}
}

func (r *resolver) found() []string {
	slices.Sort(r.needs)
	return slices.Compact(r.needs)
}

func (r *resolver) resource(res *resource) {
	r.expression(res.count, place{})
	r.expression(res.forEach, place{})
	r.dependencies(res.dependsOn, res.address)
	inside := place{resource: res}
	for _, a := range res.arguments {
		r.expression(a.Expr, inside)
	}
	for _, expr := range res.watched {
		r.watched(expr, inside)
	}
	r.conditions(res.preconditions, inside)
	inside.self = true
	r.conditions(res.postconditions, inside)
	for _, s := range res.steps {
		inside.destroying = s.fixed.When == lifecycle.OnDestroy
		for _, a := range slices.Concat(inOrder(s.arguments), inOrder(s.connection)) {
			r.expression(a.Expr, inside)
		}
	}
}

// dependencies resolves depends_on, in which the own address means nothing.
func (r *resolver) dependencies(all []hcl.Traversal, own string) {
	for _, t := range all {
		address := resourceAddress(t)
		if res := r.resources[address]; res != nil && len(t) > 2 {
			if _, _, ok := res.instanceIn(t); !ok || len(t) > 3 {
				r.at(t.SourceRange(), "depends_on takes a resource or an instance, not a part of one")
			}
		}
		if address != own {
			r.references([]hcl.Traversal{t}, place{})
		}
	}
}

func (r *resolver) watched(expr hcl.Expression, where place) {
	refs := expr.Variables()
	if !r.isWatchable(refs) {
		r.at(expr.Range(), "%w", errNotWatchable)
		return
	}
	r.references(refs, where)
}

// isWatchable wants a resource first, and then only the instance's own key.
func (r *resolver) isWatchable(refs []hcl.Traversal) bool {
	if len(refs) == 0 || r.types.resources[refs[0].RootName()] == nil {
		return false
	}
	return !slices.ContainsFunc(refs[1:], func(t hcl.Traversal) bool { return t.RootName() != "count" && t.RootName() != "each" })
}

func (r *resolver) conditions(all []condition, where place) {
	for _, c := range all {
		r.expression(c.test, where)
		r.expression(c.message, where)
	}
}

func (r *resolver) expression(expr hcl.Expression, where place) {
	if expr != nil {
		r.references(expr.Variables(), where)
	}
}

func (r *resolver) references(all []hcl.Traversal, where place) {
	for _, t := range all {
		complaint := r.reference(t, where)
		if complaint != "" {
			r.at(t.SourceRange(), "%s %s", strings.TrimSuffix(resourceAddress(t), "."), complaint)
		}
	}
}

// reference notes what t needs, and says what is wrong with it, if anything.
func (r *resolver) reference(t hcl.Traversal, where place) string {
	root, name := t.RootName(), member(t)
	own, address := where.resource, root+"."+name
	switch {
	case root == "path" && slices.Contains([]string{"module", "root", "cwd"}, name), address == "terraform.workspace":
	case root == "self" && where.self:
	case root == "self":
		return "can be used only in a provisioner, a connection or a postcondition"
	case address == "count.index" && (own == nil || own.count == nil && own.removed == ""):
		return "can be used only inside a resource that has count"
	case root == "each" && (own == nil || own.forEach == nil && own.removed == ""):
		return "can be used only inside a resource that has for_each"
	case address == "count.index", address == "each.key":
	case where.destroying:
		return "cannot be used by a destroy provisioner or its connection: put it in the resource, and read it from self"
	case address == "each.value":
	case root == "var" && r.variables[name] != nil:
	case root == "local" && r.locals[name] != nil:
		r.needs = append(r.needs, r.resolveLocal(r.problems, name)...)
	case where.self && address == own.address:
		own.namesItself = true
	case r.resources[address] != nil && r.resources[address].removed == "":
		if _, key, ok := r.resources[address].instanceIn(t); ok {
			address += "[" + key + "]"
		}
		r.needs = append(r.needs, address)
	default:
		return "is not declared"
	}
	return ""
}
