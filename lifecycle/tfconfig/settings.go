package tfconfig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/purvey/purvey/lifecycle"
)

// variableArguments leaves out credentials, and what may be adjusted before a resume.
func variableArguments(given hcl.Attributes, t ProvisionerType) (variable []*hcl.Attribute) {
	for _, a := range inOrder(given) {
		isCredential := slices.ContainsFunc(t.Arguments, func(declared Argument) bool { return declared.Name == a.Name && declared.Secret })
		if !isCredential && !slices.Contains(adjustableArguments, a.Name) && len(a.Expr.Variables()) > 0 {
			variable = append(variable, a)
		}
	}
	return variable
}

// isSteady reports whether expr has the same value in each run with the same
// variables and resources, and cannot have lost a secret's mark. The locals that
// it uses must be resolved.
func (c *Config) isSteady(expr hcl.Expression) bool {
	node, ok := expr.(hclsyntax.Expression)
	if !ok {
		return false
	}
	steady := true
	_ = hclsyntax.VisitAll(node, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && !isSteadyFunction(call.Name) {
			steady = false
		}
		return nil
	})
	return steady && !slices.ContainsFunc(expr.Variables(), func(t hcl.Traversal) bool { return !c.isSteadyReference(t) })
}

func isSteadyFunction(name string) bool {
	_, isPure := pure[name]
	_, isHash := hashings[name]
	return isPure && name != "nonsensitive" || isHash || name == "try"
}

// isSteadyReference is false for self, whose changes a resume deals with itself,
// and for path, since the files may have been checked out elsewhere.
func (c *Config) isSteadyReference(t hcl.Traversal) bool {
	switch t.RootName() {
	case "self", "path":
		return false
	case "local":
		l := c.locals[member(t)]
		return l != nil && l.steady
	}
	return true
}

// settings is [lifecycle.Step.Settings]. It has the value of each argument that
// is steady and not sensitive. For any other, it has what that is made from.
func (f frame) settings(block *step) lifecycle.Values {
	settings := lifecycle.Values{}
	for _, a := range block.variableArguments {
		f.addSetting(settings, a.Name, a.Expr)
	}
	return settings
}

func (f frame) addSetting(settings lifecycle.Values, name string, expr hcl.Expression) {
	references := expr.Variables()
	if len(references) == 0 { // the step's revision stands for it
		return
	}
	if f.isSteady(expr) && !slices.ContainsFunc(references, f.isOwnAddress) {
		v, err := f.plainValue(expr)
		if err == nil {
			settings[name] = v
			return
		}
	}
	operands := operandsOf(expr)
	for i, operand := range operands {
		f.addSetting(settings, fmt.Sprint(name, " ", i), operand)
	}
	if operands != nil {
		return
	}
	for _, t := range references {
		f.addReference(settings, t)
	}
}

// operandsOf returns nil for an expression that is not simply made of others.
func operandsOf(expr hcl.Expression) (operands []hclsyntax.Expression) {
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		return expr.Parts
	case *hclsyntax.TupleConsExpr:
		return expr.Exprs
	case *hclsyntax.FunctionCallExpr:
		return expr.Args
	case *hclsyntax.ConditionalExpr:
		return []hclsyntax.Expression{expr.Condition, expr.TrueResult, expr.FalseResult}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			operands = append(operands, item.KeyExpr, item.ValueExpr)
		}
	}
	return operands
}

func (f frame) isOwnAddress(t hcl.Traversal) bool { return resourceAddress(t) == f.resource.address }

func (f frame) addReference(settings lifecycle.Values, t hcl.Traversal) {
	name := referenceText(t)
	if _, added := settings[name]; added || f.isOwnAddress(t) {
		return
	}
	if f.isSteadyReference(t) {
		v, err := f.referenceValue(name, t)
		if err == nil {
			settings[name] = v
			return
		}
	}
	if t.RootName() != "local" {
		return
	}
	l := f.locals[member(t)]
	if item := itemOf(l.expr, t[2:]); item != nil {
		f.addItem(settings, name, item)
		return
	}
	settings[name] = lifecycle.Value{Text: l.text}
	for _, inner := range l.expr.Variables() {
		f.addReference(settings, inner)
	}
}

// addItem is addSetting for a part of a local, whose text no revision stands for.
func (f frame) addItem(settings lifecycle.Values, name string, item hcl.Expression) {
	if f.isSteady(item) {
		v, err := lifecycle.Once(f.scope, "item "+name, func() (lifecycle.Value, error) { return f.abridgedValue(item) })
		if err == nil {
			settings[name] = v
			return
		}
	}
	f.addSetting(settings, name, item)
}

// itemOf returns what an object literal gives the attribute that path begins with, or nil.
func itemOf(expr hcl.Expression, path hcl.Traversal) hcl.Expression {
	object, ok := expr.(*hclsyntax.ObjectConsExpr)
	if !ok || len(path) == 0 {
		return nil
	}
	wanted, _ := traverserKey(path[0])
	for _, item := range slices.Backward(object.Items) {
		if hcl.ExprAsKeyword(item.KeyExpr) == wanted {
			return item.ValueExpr
		}
	}
	return nil
}

// referenceValue is plainValue, worked out once for all instances where it can
// be: each may look up its own part of a map that has them all.
func (f frame) referenceValue(name string, t hcl.Traversal) (lifecycle.Value, error) {
	compute := func() (lifecycle.Value, error) {
		return f.abridgedValue(&hclsyntax.ScopeTraversalExpr{Traversal: t, SrcRange: t.SourceRange()})
	}
	if t.RootName() == "each" || t.RootName() == "count" {
		return compute()
	}
	return lifecycle.Once(f.scope, "setting "+name, compute)
}

func (f frame) abridgedValue(expr hcl.Expression) (lifecycle.Value, error) {
	v, err := f.plainValue(expr)
	return lifecycle.Value{Text: abridged(v.Type + v.Text), Unknown: v.Unknown}, err
}

// abridged bounds the work that a setting makes for each instance. A short text
// stays as it is, so that package lifecycle can see a credential in it.
func abridged(text string) string {
	const longest = 4096
	if len(text) <= longest {
		return text
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
}

var errSensitive = errors.New("it has a sensitive part")

// plainValue fails for a value with a sensitive part. One that is unknown may
// yet turn out plain.
func (f frame) plainValue(expr hcl.Expression) (lifecycle.Value, error) {
	ctx, err := f.context(expr.Variables())
	if err != nil {
		return lifecycle.Value{}, err
	}
	v, diags := expr.Value(ctx)
	switch {
	case diags.HasErrors():
		return lifecycle.Value{}, diags
	case v.ContainsMarked():
		return lifecycle.Value{}, errSensitive
	}
	return encode(v)
}

func referenceText(t hcl.Traversal) string {
	names := []string{t.RootName()}
	for _, step := range t[1:] {
		key, _ := traverserKey(step)
		names = append(names, key)
	}
	return fmt.Sprintf("%q", names)
}
