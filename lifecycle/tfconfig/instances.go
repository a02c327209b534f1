package tfconfig

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/purvey/purvey/lifecycle"
)

var unknownInstanceVariables = map[string]cty.Value{
	"count.index": cty.UnknownVal(cty.Number),
	"each.key":    cty.UnknownVal(cty.String),
	"each.value":  cty.DynamicVal,
}

// instanceVariable returns count.index, each.key or each.value.
func (f frame) instanceVariable(name string, where hcl.Range) (cty.Value, error) {
	if f.sketch != nil {
		return unknownInstanceVariables[name], nil
	}
	index, err := strconv.ParseInt(f.scope.Key, 10, 64)
	if err == nil && name == "count.index" {
		return cty.NumberIntVal(index), nil
	}
	key, named := unquoteKey(f.scope.Key)
	switch {
	case !named || name == "count.index":
		return cty.DynamicVal, errorAt(where, "this object was made without %s", name)
	case name == "each.key":
		return cty.StringVal(key), nil
	}
	all, err := f.elements()
	if err != nil {
		return cty.DynamicVal, err
	}
	if !all.Type().HasAttribute(key) {
		return cty.DynamicVal, errorAt(where, "for_each has changed since the plan was made: apply again")
	}
	return all.GetAttr(key), nil
}

// elements returns for_each as an object. In a sketch it may be unknown.
func (f frame) elements() (cty.Value, error) {
	expr := f.resource.forEach
	return f.once("for_each "+f.resource.address, func() (cty.Value, error) {
		v, err := f.eval(expr)
		if err != nil {
			return v, err
		}
		v, err = f.byKey(v)
		if err != nil {
			return v, errorAt(expr.Range(), "for_each %w", err)
		}
		return v, nil
	})
}

func (f frame) byKey(collection cty.Value) (cty.Value, error) {
	t := collection.Type()
	keysKnown := collection.IsKnown() && (!t.IsSetType() || collection.IsWhollyKnown())
	switch {
	case collection.IsMarked():
		return cty.DynamicVal, errors.New("cannot be sensitive, since its keys are shown")
	case collection.IsNull():
		return cty.DynamicVal, errors.New("cannot be null")
	case t != cty.DynamicPseudoType && !t.IsSetType() && !isKeyed(t):
		return cty.DynamicVal, errors.New("must be a map or a set of strings, not a " + t.FriendlyName())
	case !keysKnown && f.sketch == nil:
		return cty.DynamicVal, errors.New("depends on a value that is known only after the apply")
	case !keysKnown:
		return cty.DynamicVal, nil
	}
	all := map[string]cty.Value{}
	for key, v := range elementsOf(collection) {
		if key.IsNull() || key.Type() != cty.String {
			return cty.DynamicVal, errors.New("must be a set of strings, none of them null")
		}
		all[key.AsString()] = v
	}
	return cty.ObjectVal(all), nil
}

// keys are as an address has them: numbers, or strings in quotes.
func (f frame) keys() ([]string, error) {
	if f.resource.forEach != nil {
		return f.forEachKeys()
	}
	return f.countKeys()
}

func (f frame) forEachKeys() (keys []string, err error) {
	all, err := f.elements()
	if err != nil || !all.IsKnown() {
		return nil, err
	}
	for _, key := range sortedKeys(all.Type().AttributeTypes()) {
		keys = append(keys, quoteKey(key))
	}
	return keys, nil
}

func (f frame) countKeys() (keys []string, err error) {
	expr := f.resource.count
	v, err := f.eval(expr)
	if err != nil {
		return nil, err
	}
	v, _ = v.UnmarkDeep()
	v, err = convert.Convert(v, cty.Number)
	if err == nil && !v.IsKnown() {
		if f.sketch != nil {
			return nil, nil
		}
		return nil, errorAt(expr.Range(), "count depends on a value that is known only after the apply")
	}
	var count int
	if err == nil {
		err = gocty.FromCtyValue(v, &count)
	}
	if err != nil || count < 0 || count > lifecycle.MaxInstances {
		return nil, errorAt(expr.Range(), "count must be a whole number from 0 to %d", lifecycle.MaxInstances)
	}
	if f.sketch != nil {
		return nil, nil
	}
	for i := range count {
		keys = append(keys, strconv.Itoa(i))
	}
	return keys, nil
}

func (f frame) self() (cty.Value, error) {
	switch {
	case f.sketch == nil:
		return f.object(f.resource, f.instance)
	case f.resource.removed != "": // what its steps once captured is not declared
		return cty.DynamicVal, nil
	}
	return cty.UnknownVal(f.resource.shape()), nil
}

func (r *resource) shape() cty.Type {
	types := map[string]cty.Type{}
	for _, name := range r.attributes() {
		types[name] = cty.DynamicPseudoType
	}
	return cty.Object(types)
}

// instances returns r as refs see it. If they all name their instances, it has
// only those, since the others may not be applied yet.
func (f frame) instances(r *resource, refs []hcl.Traversal) (cty.Value, error) {
	switch {
	case f.sketch != nil && r.count != nil:
		return cty.UnknownVal(cty.List(r.shape())), nil
	case f.sketch != nil && r.forEach != nil:
		return cty.DynamicVal, nil
	case f.sketch != nil:
		return cty.UnknownVal(r.shape()), nil
	case r == f.resource:
		return f.collect(r, []lifecycle.Instance{f.instance})
	}
	named := map[string]cty.Value{}
	for _, t := range refs {
		index, key, ok := r.instanceIn(t)
		if !ok {
			return f.once(r.address, func() (cty.Value, error) { return f.collect(r, f.scope.Instances(r.address)) })
		}
		in, exists := f.scope.Instance(r.address + "[" + key + "]")
		if !exists {
			continue
		}
		v, err := f.object(r, in)
		if err != nil {
			return cty.DynamicVal, err
		}
		named[index] = v
	}
	return cty.ObjectVal(named), nil
}

func (f frame) collect(r *resource, instances []lifecycle.Instance) (cty.Value, error) {
	var list []cty.Value
	named := map[string]cty.Value{}
	for _, in := range instances {
		v, err := f.object(r, in)
		if err != nil || r.isSingle() {
			return v, err
		}
		if key, ok := unquoteKey(in.Key); ok {
			named[key] = v
		} else {
			list = append(list, v)
		}
	}
	if r.count != nil {
		return cty.TupleVal(list), nil
	}
	return cty.ObjectVal(named), nil
}

func (f frame) object(r *resource, in lifecycle.Instance) (cty.Value, error) {
	attributes := map[string]cty.Value{}
	for _, name := range r.attributes() {
		attributes[name] = cty.NullVal(cty.DynamicPseudoType)
	}
	if in.Action == lifecycle.Create || in.Action == lifecycle.Replace || in.Action == lifecycle.Resume {
		for _, name := range slices.Concat(r.kind.Attributes, r.captures) {
			attributes[name] = cty.DynamicVal
		}
	}
	for name, stored := range in.Values {
		v, err := decode(stored)
		if err != nil {
			return v, fmt.Errorf("%s.%s: %w", r.address, name, err)
		}
		attributes[name] = v
		if stored.Secret {
			f.hide(v)
		}
	}
	if r.typeName == dataType {
		attributes["output"] = dataOutput(attributes["input"], in)
	}
	return cty.ObjectVal(attributes), nil
}

// dataOutput returns a terraform_data's output, which is unknown while the object
// is yet to be made, or to get another input. A resume has the input at hand.
func dataOutput(input cty.Value, in lifecycle.Instance) cty.Value {
	v, marked := input.UnmarkDeepWithPaths()
	if !v.IsNull() && in.Action != lifecycle.Resume && !in.KeepsInput("input") {
		return cty.UnknownVal(v.Type())
	}
	for i := range marked {
		marked[i].Marks = cty.NewValueMarks(echoed)
	}
	return v.MarkWithPaths(marked)
}
