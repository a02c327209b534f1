package tfconfig

import (
	"strings"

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

	// indirect means that it has gone into a local, a loop or a template function.
	// There it also hides what tells of a secret without holding one: the outcome
	// of a sensitive condition.
	indirect bool

	localShadowed bool // "local" is a variable of a loop or a template
}

func (h hider) hideParts(expr hcl.Expression, ctx *hcl.EvalContext) {
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		if h.indirect {
			h.hideLines(expr, ctx)
		} else {
			h.hideEach(expr.Parts, ctx)
		}
	case *hclsyntax.TupleConsExpr:
		h.hideEach(expr.Exprs, ctx)
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			h.hideParts(item.ValueExpr, ctx)
		}
	case *hclsyntax.ConditionalExpr:
		if h.indirect && valueOf(expr.Condition, ctx).IsMarked() {
			h.hideWhole(expr, ctx)
		}
		h.hideBranches(expr, ctx)
	case *hclsyntax.TemplateWrapExpr:
		h.indirect = true
		h.hideParts(expr.Wrapped, ctx)
	case *hclsyntax.TemplateJoinExpr:
		h.hideParts(expr.Tuple, ctx)
	case *hclsyntax.ForExpr:
		h.hideLoop(expr, ctx)
	case *hclsyntax.ScopeTraversalExpr:
		h.hideReference(expr, ctx)
	case hclsyntax.Expression:
		if call, ok := expr.(*hclsyntax.FunctionCallExpr); !ok || !isTemplateCall(call) {
			h.hideWhole(expr, ctx)
		}
		h.hideInnerScopes(expr, ctx)
	default:
		h.hideWhole(expr, ctx)
	}
}

// hideBranches leaves out a branch that is known not to be taken.
func (h hider) hideBranches(expr *hclsyntax.ConditionalExpr, ctx *hcl.EvalContext) {
	condition := valueOf(expr.Condition, ctx)
	if !isBool(condition, false) {
		h.hideParts(expr.TrueResult, ctx)
	}
	if !isBool(condition, true) {
		h.hideParts(expr.FalseResult, ctx)
	}
}

// hideReference hides the parts of a local that is used whole, and all of
// anything else.
func (h hider) hideReference(expr *hclsyntax.ScopeTraversalExpr, ctx *hcl.EvalContext) {
	v, t := valueOf(expr, ctx), expr.Traversal
	if h.localShadowed || t.RootName() != "local" || len(t) != 2 || !v.ContainsMarked() {
		h.hide(v)
		return
	}
	f := h.frame
	f.resource = nil
	_, err := f.once("hidden local."+member(t), func() (cty.Value, error) {
		definition := f.locals[member(t)].expr
		inner, err := f.context(definition.Variables())
		if err == nil {
			hider{frame: f, indirect: true}.hideParts(definition, inner)
		}
		return cty.NilVal, err
	})
	if err != nil {
		h.hide(v)
	}
}

// hideLines hides the secret parts of a template. One that is too common to be
// masked wherever it appears, such as "true" or a length, is hidden as part of
// its line.
func (h hider) hideLines(template *hclsyntax.TemplateExpr, ctx *hcl.EvalContext) {
	type span struct{ start, end int }
	var spans []span
	var text strings.Builder
	known := true
	for _, part := range template.Parts {
		v := valueOf(part, ctx)
		start := text.Len()
		piece, err := convert.Convert(unmarked(v), cty.String)
		if err == nil && piece.IsKnown() && !piece.IsNull() {
			text.WriteString(piece.AsString())
		} else {
			known = false
		}
		if !v.IsMarked() {
			continue
		}
		needsLine := h.hideTemplatePart(part, v, ctx)
		if needsLine && text.Len() > start {
			spans = append(spans, span{start, text.Len()})
		}
	}
	if !known {
		return
	}
	for _, s := range spans {
		h.hideTexts(linesAround(text.String(), s.start, s.end))
	}
}

// hideTemplatePart is given a part whose value v is marked.
func (h hider) hideTemplatePart(part hclsyntax.Expression, v cty.Value, ctx *hcl.EvalContext) (needsLine bool) {
	if choice, ok := part.(*hclsyntax.ConditionalExpr); ok && valueOf(choice.Condition, ctx).IsMarked() {
		h.hideBranches(choice, ctx)
		return true
	}
	_, isCall := part.(*hclsyntax.FunctionCallExpr)
	isText := v.Type() == cty.String
	if isText || !isCall {
		h.hideParts(part, ctx)
	}
	return !isText
}

// linesAround returns the lines of text that text[start:end], which is not empty, touches.
func linesAround(text string, start, end int) string {
	start = strings.LastIndexByte(text[:start], '\n') + 1
	rest, _, _ := strings.Cut(text[end-1:], "\n")
	return text[start:end-1] + rest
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
	h.indirect = true
	h.localShadowed = h.localShadowed || loop.KeyVar == "local" || loop.ValVar == "local"
	for key, element := range elementsOf(collection) {
		if h.keyIsData(collection.Type(), key) {
			key = key.WithMarks(marks)
		}
		inner := ctx.NewChild()
		inner.Variables = map[string]cty.Value{loop.KeyVar: key, loop.ValVar: element.WithMarks(marks)}
		included := cty.True
		if loop.CondExpr != nil {
			included = valueOf(loop.CondExpr, inner)
		}
		if isBool(included, false) {
			continue
		}
		if included.IsMarked() {
			h.hide(valueOf(loop.ValExpr, inner).Mark(sensitive))
		}
		h.hideParts(loop.ValExpr, inner)
	}
}

// isBool reports whether a condition is known to be as wanted.
func isBool(condition cty.Value, want bool) bool {
	v, err := convert.Convert(unmarked(condition), cty.Bool)
	return err == nil && v.RawEquals(cty.BoolVal(want))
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

// hideTemplateCall hides all of the result only if the template itself is secret.
func (h hider) hideTemplateCall(call *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) {
	v := valueOf(call, ctx)
	if !v.ContainsMarked() {
		return
	}
	h.hideInnerScopes(call.Args[1], ctx)
	template, inner, ok := h.openTemplateCall(call, ctx)
	if !ok || valueOf(call.Args[0], ctx).IsMarked() {
		h.hide(v)
	}
	if ok {
		hider{frame: h.frame, templates: h.templates + 1, indirect: true, localShadowed: true}.hideParts(template, inner)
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
