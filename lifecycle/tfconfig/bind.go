package tfconfig

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/internal/strict"
)

func (b *binding) resource(r *resource) (lifecycle.Resource, error) {
	frameIn := func(s lifecycle.Scope) frame {
		return frame{binding: b, scope: s, resource: r, instance: lifecycle.Instance{Key: s.Key, Values: s.Self}}
	}
	out := lifecycle.Resource{
		Name: r.address, DependsOn: r.needs, Removed: r.removed,
		MovedFrom: r.movedFrom, MovedKeys: r.movedKeys,
		Create: r.valuesFunc(r.kind.Create), Update: r.errorFunc(r.kind.Update), Destroy: r.errorFunc(r.kind.Destroy),
		UpdateValues: r.valuesFunc(r.kind.UpdateValues), Renewed: r.kind.Renewed,
		CreateBeforeDestroy: r.createBeforeDestroy, PreventDestroy: r.preventDestroy,
		Prepare: func(s lifecycle.Scope, out *lifecycle.Resource) error { return frameIn(s).prepare(out) },
	}
	if !r.isSingle() {
		out.Keys = func(s lifecycle.Scope) ([]string, error) {
			keys, err := frameIn(s).keys()
			if len(keys) > 1 && r.namesItself {
				return nil, errors.New("dependency cycle: its instances refer to each other; use self")
			}
			return keys, err
		}
	}
	if r.postconditions != nil {
		out.Check = func(s lifecycle.Scope, self lifecycle.Instance) error {
			f := frameIn(s)
			f.instance = self
			return f.verify(r.postconditions)
		}
	}
	if r.ignored != nil {
		out.IgnoreChanges = r.ignore
	}
	for _, block := range r.steps {
		step := block.fixed
		step.Prepare = func(s lifecycle.Scope, step *lifecycle.Step) error { return frameIn(s).prepareStep(block, step) }
		if block.variableArguments != nil {
			step.Settings = func(s lifecycle.Scope) lifecycle.Values { return frameIn(s).settings(block) }
		}
		out.Steps = append(out.Steps, step)
	}
	if r.rollout == nil {
		return out, nil
	}
	f := b.sketch()
	err := f.rollout(r, &out)
	return out, masked(err, f.sketch.secrets)
}

// allowAbsent tells s the names that the resource's type and blocks declare: an
// argument that is null is not in Self, and reading it is no misspelling.
func (r *resource) allowAbsent(s lifecycle.Scope) {
	strict.Allow(s.Self, slices.Concat(r.kind.Required, r.kind.Optional, r.kind.Attributes, r.captures))
}

// valuesFunc returns f with allowAbsent before it, or nil for nil.
func (r *resource) valuesFunc(f func(context.Context, lifecycle.Scope) (lifecycle.Values, error)) func(context.Context, lifecycle.Scope) (lifecycle.Values, error) {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, s lifecycle.Scope) (lifecycle.Values, error) {
		r.allowAbsent(s)
		return f(ctx, s)
	}
}

// errorFunc is valuesFunc for a function that returns no values.
func (r *resource) errorFunc(f func(context.Context, lifecycle.Scope) error) func(context.Context, lifecycle.Scope) error {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, s lifecycle.Scope) error {
		r.allowAbsent(s)
		return f(ctx, s)
	}
}

func (f frame) rollout(r *resource, out *lifecycle.Resource) error {
	var p problems
	a := newArguments(&p, f.dir, &r.where, rolloutArguments, f.evalAll(&p, r.rollout))
	out.Rollout = lifecycle.Rollout{Batch: a.nonNegative("batch"), MaxFailures: a.nonNegative("max_failures")}
	if !a.unknown && a.Int("batch") == 0 {
		p.at(r.rollout["batch"].Range, "batch must be 1 or more")
	}
	return p.err()
}

func (f frame) prepare(out *lifecycle.Resource) error {
	r := f.resource
	if err := f.verify(r.preconditions); err != nil {
		return err
	}
	for _, a := range r.arguments {
		v, err := f.resourceArgument(a)
		if err != nil {
			return err
		}
		if v.IsNull() || f.sketch != nil {
			continue
		}
		encoded, err := encode(v)
		if err != nil {
			return errorAt(a.Range, "%s: %w", a.Name, err)
		}
		if slices.Contains(r.kind.InPlace, a.Name) {
			out.Inputs[a.Name] = encoded
		} else {
			out.Triggers[a.Name] = encoded
		}
	}
	for _, expr := range r.watched {
		w, err := f.watch(expr)
		if err != nil {
			return err
		}
		out.ReplaceTriggeredBy = append(out.ReplaceTriggeredBy, w)
	}
	return nil
}

func (f frame) resourceArgument(a *hcl.Attribute) (cty.Value, error) {
	v, err := f.eval(a.Expr)
	if err != nil {
		return v, err
	}
	if f.resource.typeName == nullType {
		v, err = convert.Convert(v, stringMap)
		if err != nil {
			return v, errorAt(a.Range, "triggers must be a map of strings")
		}
	}
	if v.IsNull() && slices.Contains(f.resource.kind.Required, a.Name) {
		return v, errorAt(a.Range, "%s cannot be null", a.Name)
	}
	return v, nil
}

func (b *binding) output(name string, o *output) lifecycle.Output {
	return lifecycle.Output{Name: name, DependsOn: o.needs, Value: func(s lifecycle.Scope) (lifecycle.Value, error) {
		v, err := frame{binding: b, scope: s}.output(o)
		if err != nil {
			return lifecycle.Value{}, err
		}
		return encode(v)
	}}
}

var errExposed = errors.New("the value is sensitive: add sensitive = true to the output")

func (f frame) output(o *output) (cty.Value, error) {
	if err := f.verify(o.preconditions); err != nil {
		return cty.DynamicVal, err
	}
	v, err := f.eval(o.value)
	switch {
	case err != nil:
		return v, err
	case o.sensitive:
		return v.Mark(sensitive), nil
	case holdsSensitive(v):
		return v, errorAt(o.value.Range(), "%w", errExposed)
	}
	return v, nil
}
