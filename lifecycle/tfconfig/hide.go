package tfconfig

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// A hider finds the secrets that a text is built from. A command prints those,
// and not its own whole text, which should also stay readable.
type hider struct {
	frame
	templates int // how many template functions it has gone into
}

func (h hider) hideParts(expr hcl.Expression, ctx *hcl.EvalContext) {
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		h.hideEach(expr.Parts, ctx)
	case *hclsyntax.TupleConsExpr:
		h.hideEach(expr.Exprs, ctx)
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			h.hideParts(item.ValueExpr, ctx)
		}
	case *hclsyntax.ConditionalExpr:
		h.hideEach([]hclsyntax.Expression{expr.TrueResult, expr.FalseResult}, ctx)
	case hclsyntax.Expression:
		h.hideWhole(expr, ctx)
		h.hideInnerScopes(expr, ctx)
	default:
		h.hideWhole(expr, ctx)
	}
}

func (h hider) hideEach(parts []hclsyntax.Expression, ctx *hcl.EvalContext) {
	for _, part := range parts {
		h.hideParts(part, ctx)
	}
}

func (h hider) hideWhole(expr hcl.Expression, ctx *hcl.EvalContext) { h.hide(valueOf(expr, ctx)) }

// valueOf is unknown for an expression that fails, as one may that was not needed.
func valueOf(expr hcl.Expression, ctx *hcl.EvalContext) cty.Value {
	v, diags := expr.Value(ctx)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return v
}

// hideInnerScopes goes into the loops and template files anywhere in expr.
func (h hider) hideInnerScopes(expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	var finder scopeFinder
	_ = hclsyntax.Walk(expr, &finder) // it has no complaints
	for _, loop := range finder.loops {
		h.hideLoop(loop, ctx)
	}
	for _, call := range finder.templateCalls {
		h.hideTemplateCall(call, ctx)
	}
}

// A scopeFinder gathers the outermost loops and calls of template functions,
// except inside nonsensitive.
type scopeFinder struct {
	loops         []*hclsyntax.ForExpr
	templateCalls []*hclsyntax.FunctionCallExpr
	skipped       int // how deep the walk is in something that it passes over
}

func (s *scopeFinder) Enter(node hclsyntax.Node) hcl.Diagnostics {
	loop, isLoop := node.(*hclsyntax.ForExpr)
	call, isCall := node.(*hclsyntax.FunctionCallExpr)
	switch {
	case s.skipped > 0, isCall && call.Name == "nonsensitive":
	case isLoop:
		s.loops = append(s.loops, loop)
	case isCall && isTemplateCall(call):
		s.templateCalls = append(s.templateCalls, call)
	default:
		return nil
	}
	s.skipped++
	return nil
}

func (s *scopeFinder) Exit(hclsyntax.Node) hcl.Diagnostics {
	s.skipped = max(s.skipped-1, 0)
	return nil
}

// hideLoop goes through a loop with its variables marked. hcl marks only the
// result, so what the body makes of a key or a value would pass unnoticed.
func (h hider) hideLoop(loop *hclsyntax.ForExpr, ctx *hcl.EvalContext) {
	h.hideInnerScopes(loop.CollExpr, ctx)
	collection, marks := valueOf(loop.CollExpr, ctx).Unmark()
	if !collection.IsKnown() || collection.IsNull() || !collection.CanIterateElements() {
		return
	}
	for key, element := range elementsOf(collection) {
		if h.keyIsData(collection.Type(), key) {
			key = key.WithMarks(marks)
		}
		inner := ctx.NewChild()
		inner.Variables = map[string]cty.Value{loop.KeyVar: key, loop.ValVar: element.WithMarks(marks)}
		if loop.CondExpr == nil || !isFalse(valueOf(loop.CondExpr, inner)) {
			h.hideParts(loop.ValExpr, inner)
		}
	}
}

func isFalse(condition cty.Value) bool {
	v, err := convert.Convert(unmarked(condition), cty.Bool)
	return err == nil && v.RawEquals(cty.False)
}

// keyIsData reports whether a key is as secret as its collection. An index is
// not, nor is an attribute that a variable's type declares. Any other object may
// be a map that was given no type.
func (c *Config) keyIsData(collection cty.Type, key cty.Value) bool {
	if collection.IsObjectType() {
		return !c.declaredAttributes[key.AsString()]
	}
	return !isSequence(collection)
}

// declareAttributes notes the names of the attributes at any depth in t.
func (c *Config) declareAttributes(t cty.Type) {
	switch {
	case t.IsObjectType():
		for name, attribute := range t.AttributeTypes() {
			c.declaredAttributes[name] = true
			c.declareAttributes(attribute)
		}
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			c.declareAttributes(element)
		}
	case t.IsCollectionType():
		c.declareAttributes(t.ElementType())
	}
}

func isTemplateCall(call *hclsyntax.FunctionCallExpr) bool {
	isTemplate := call.Name == "templatefile" || call.Name == "templatestring"
	return isTemplate && len(call.Args) == 2 && !call.ExpandFinal
}

func (h hider) hideTemplateCall(call *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) {
	if !valueOf(call, ctx).ContainsMarked() {
		return
	}
	h.hideInnerScopes(call.Args[1], ctx)
	template, inner, ok := h.openTemplateCall(call, ctx)
	if ok {
		h.templates++
		h.hideInnerScopes(template, inner)
	}
}

// openTemplateCall returns the template of a call, and the context of its variables.
func (h hider) openTemplateCall(call *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) (hclsyntax.Expression, *hcl.EvalContext, bool) {
	source, vars := unmarked(valueOf(call.Args[0], ctx)), valueOf(call.Args[1], ctx)
	if h.templates == maxTemplates || !source.IsKnown() || source.IsNull() || source.Type() != cty.String || !vars.IsKnown() || vars.IsNull() {
		return nil, nil, false
	}
	template, inner, err := h.openTemplate(call.Name, source.AsString(), vars, h.functionContext().Functions)
	return template, inner, err == nil
}
