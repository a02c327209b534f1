package tfconfig

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/purvey/purvey/lifecycle"
)

// A frame is where expressions are evaluated: in a scope of the graph, or
// else in a sketch.
type frame struct {
	*binding
	scope    lifecycle.Scope
	sketch   *sketch
	resource *resource // may be nil
	instance lifecycle.Instance
}

// A sketch stands in for a graph while every resource is unknown.
type sketch struct {
	shared  map[string]func() (cty.Value, error)
	context *hcl.EvalContext
	secrets []string
}

func (s *sketch) hide(texts ...string) { s.secrets = append(s.secrets, texts...) }

func (b *binding) sketch() frame {
	s := &sketch{shared: map[string]func() (cty.Value, error){}}
	s.context = &hcl.EvalContext{Functions: b.functions(true, s.hide)}
	return frame{binding: b, sketch: s}
}

// once shares a value among all frames of a plan, an apply or a sketch.
func (f frame) once(key string, compute func() (cty.Value, error)) (cty.Value, error) {
	if f.sketch == nil {
		return lifecycle.Once(f.scope, key, compute)
	}
	if f.sketch.shared[key] == nil {
		f.sketch.shared[key] = sync.OnceValues(compute)
	}
	return f.sketch.shared[key]()
}

// hide has the sensitive parts of v masked from now on.
func (f frame) hide(v cty.Value) { f.hideTexts(secretStringsAndNumbers(v)...) }

func (f frame) hideTexts(texts ...string) {
	if f.sketch != nil {
		f.sketch.hide(texts...)
	} else {
		f.scope.Secret(texts...)
	}
}

func (f frame) eval(expr hcl.Expression) (cty.Value, error) {
	ctx, err := f.context(expr.Variables())
	if err != nil {
		return cty.DynamicVal, err
	}
	v, diags := expr.Value(ctx)
	if diags.HasErrors() {
		return cty.DynamicVal, errorFrom(diags)
	}
	if v.ContainsMarked() {
		hider{frame: f}.hideParts(expr, ctx)
	}
	return v, nil
}

// context holds only what refs ask for, so that the cost of an expression does
// not grow with the configuration.
func (f frame) context(refs []hcl.Traversal) (*hcl.EvalContext, error) {
	ctx := f.functionContext().NewChild()
	if len(refs) == 0 {
		return ctx, nil
	}
	ctx.Variables = map[string]cty.Value{}
	type name struct{ root, member string }
	var order []name
	uses := map[name][]hcl.Traversal{}
	for _, t := range refs {
		n := name{t.RootName(), member(t)}
		if uses[n] == nil {
			order = append(order, n)
		}
		uses[n] = append(uses[n], t)
	}
	groups := map[string]map[string]cty.Value{}
	for _, n := range order {
		var err error
		switch n.root {
		case "var":
			ctx.Variables[n.root] = f.vars
		case "self":
			ctx.Variables[n.root], err = f.self()
		default:
			if groups[n.root] == nil {
				groups[n.root] = map[string]cty.Value{}
			}
			groups[n.root][n.member], err = f.lookUp(n.root, n.member, uses[n])
		}
		if err != nil {
			return nil, err
		}
	}
	for root, members := range groups {
		ctx.Variables[root] = cty.ObjectVal(members)
	}
	return ctx, nil
}

func (f frame) functionContext() *hcl.EvalContext {
	if f.sketch != nil {
		return f.sketch.context
	}
	ctx, _ := lifecycle.Once(f.scope, "tfconfig functions", func() (*hcl.EvalContext, error) {
		return &hcl.EvalContext{Functions: f.functions(f.scope.Planning, f.scope.Secret)}, nil
	})
	return ctx
}

// lookUp returns as much of root.name as refs, which are to it, need.
func (f frame) lookUp(root, name string, refs []hcl.Traversal) (cty.Value, error) {
	address := root + "." + name
	switch {
	case address == "path.cwd":
		dir, err := os.Getwd()
		return cty.StringVal(filepath.ToSlash(dir)), err
	case root == "path":
		return cty.StringVal("."), nil
	case root == "terraform":
		return cty.StringVal("default"), nil
	case root == "count", root == "each":
		return f.instanceVariable(address, refs[0].SourceRange())
	case root == "local":
		return f.local(name)
	}
	return f.instances(f.resources[address], refs)
}

func (f frame) local(name string) (cty.Value, error) {
	f.resource = nil
	return f.once("local."+name, func() (cty.Value, error) { return f.eval(f.locals[name].expr) })
}

// verify fails if a condition is known to be false.
func (f frame) verify(conditions []condition) error {
	for _, c := range conditions {
		holds, err := f.evalAs(c.test, cty.Bool)
		if err != nil {
			return err
		}
		if !holds.IsKnown() || holds.True() {
			continue
		}
		message, err := f.evalAs(c.message, cty.String)
		if err != nil {
			return err
		}
		text := "the condition does not hold"
		if message.IsKnown() {
			text = strings.TrimSpace(message.AsString())
		}
		return errorAt(c.test.Range(), "%s", text)
	}
	return nil
}

// evalAs returns a value of the type that is neither null nor marked.
func (f frame) evalAs(expr hcl.Expression, t cty.Type) (cty.Value, error) {
	v, err := f.eval(expr)
	if err != nil {
		return v, err
	}
	v, _ = v.UnmarkDeep()
	v, err = convert.Convert(v, t)
	if err != nil || v.IsNull() {
		return v, errorAt(expr.Range(), "a %s is required", t.FriendlyName())
	}
	return v, nil
}
