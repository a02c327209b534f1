package tfconfig

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Variables says where values come from. Each source overrides those before
// it: the defaults, Env, terraform.tfvars, *.auto.tfvars, and Given.
type Variables struct {
	// Env, as from [os.Environ], is searched for TF_VAR_name.
	Env []string

	// Given is the -var and -var-file flags, in order.
	Given []Var

	// Warn, unless nil, is told of a value in a file that no variable takes.
	Warn func(text string)
}

// Var is a Name and its Value as on a command line, or else a File of values.
type Var struct {
	Name, Value string
	File        string
}

type variable struct {
	where               hcl.Range
	kind                cty.Type
	defaults            *typeexpr.Defaults
	literal             bool       // a value from a command line is not parsed
	fallback            *cty.Value // nil if it is required
	sensitive, nullable bool
	validations         []condition
}

var variableSchema = &hcl.BodySchema{
	Attributes: optionalAttributes("type", "default", "description", "sensitive", "nullable"),
	Blocks:     []hcl.BlockHeaderSchema{{Type: "validation"}},
}

func (r *reader) variable(b *hcl.Block) *variable {
	content := r.content(b.Body, variableSchema)
	v := &variable{
		where: b.DefRange, kind: cty.DynamicPseudoType, literal: true,
		sensitive:   r.flag(content, "sensitive", false),
		nullable:    r.flag(content, "nullable", true),
		validations: r.conditions(content, "validation"),
	}
	if expr := expression(content, "type"); expr != nil {
		v.kind, v.defaults = r.typeConstraint(expr)
		r.declareAttributes(v.kind)
		v.literal = v.kind.IsPrimitiveType()
	}
	if expr := expression(content, "default"); expr != nil {
		given, diags := expr.Value(nil)
		r.addDiagnostics(diags)
		value, err := v.convert(given)
		if err != nil {
			r.at(expr.Range(), "the default does not fit: %w", err)
		}
		v.fallback = &value
	}
	return v
}

// typeConstraint also takes a bare list or map, as older files have them.
func (r *reader) typeConstraint(expr hcl.Expression) (cty.Type, *typeexpr.Defaults) {
	switch hcl.ExprAsKeyword(expr) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil
	}
	kind, defaults, diags := typeexpr.TypeConstraintWithDefaults(expr)
	r.addDiagnostics(diags)
	return kind, defaults
}

func (v *variable) convert(given cty.Value) (cty.Value, error) {
	if v.defaults != nil && !given.IsNull() {
		given = v.defaults.Apply(given)
	}
	return convert.Convert(given, v.kind)
}

// assign returns the value of "var", and the secrets in it.
func (c *Config) assign(from Variables) (_ cty.Value, secrets []string, _ error) {
	var p problems
	given := c.gather(&p, from)
	if p.failed() {
		return cty.NilVal, nil, p.err()
	}
	names := sortedKeys(c.variables)
	values := map[string]cty.Value{}
	for _, name := range names {
		v := c.variables[name]
		value, err := v.choose(name, given[name])
		if err != nil {
			p.at(v.where, "variable %q: %w", name, err)
			continue
		}
		values[name] = markIf(v.sensitive, value)
		secrets = append(secrets, secretStringsAndNumbers(values[name])...)
	}
	if p.failed() {
		return cty.NilVal, secrets, p.err()
	}
	b := &binding{c, cty.ObjectVal(values)}
	f := b.sketch()
	for _, name := range names {
		p.addAbout(fmt.Sprintf("variable %q", name), f.verify(c.variables[name].validations))
	}
	return f.vars, append(secrets, f.sketch.secrets...), p.err()
}

// A setting is evaluated only if nothing overrides it.
type setting func() (cty.Value, error)

func (v *variable) choose(name string, given setting) (cty.Value, error) {
	if given != nil {
		value, err := given()
		if err != nil && v.sensitive { // the parser's complaint may quote it
			err = errors.New("its value is not a valid constant")
		}
		if err != nil {
			return value, err
		}
		if v.nullable || !value.IsNull() {
			return v.convert(value)
		}
	}
	if v.fallback == nil || v.fallback.IsNull() && !v.nullable {
		return cty.NilVal, fmt.Errorf("it has no value: give one with -var, a .tfvars file or TF_VAR_%s", name)
	}
	return *v.fallback, nil
}

func (c *Config) gather(p *problems, from Variables) map[string]setting {
	given := map[string]setting{}
	for _, entry := range from.Env {
		key, text, _ := strings.Cut(entry, "=")
		if name, ok := strings.CutPrefix(key, "TF_VAR_"); ok && c.variables[name] != nil {
			given[name] = c.variables[name].parse(key, text)
		}
	}
	var spent budget
	for _, v := range append(c.automaticFiles(p), from.Given...) {
		switch {
		case v.File != "":
			attributes, err := readValues(&spent, v.File)
			p.add(err)
			for _, name := range sortedKeys(attributes) {
				given[name] = constant(attributes[name].Expr)
				if c.variables[name] == nil && from.Warn != nil {
					from.Warn(errorAt(attributes[name].NameRange, "there is no variable %q", name).Error())
				}
			}
		case c.variables[v.Name] == nil:
			p.add(fmt.Errorf("there is no variable %q", v.Name))
		default:
			given[v.Name] = c.variables[v.Name].parse("-var "+v.Name, v.Value)
		}
	}
	return given
}

func (c *Config) automaticFiles(p *problems) []Var {
	entries, err := os.ReadDir(string(c.dir))
	p.add(err)
	var first, rest []Var
	for _, entry := range entries {
		file := Var{File: c.dir.resolve(entry.Name())}
		name := strings.TrimSuffix(entry.Name(), ".json")
		switch {
		case name == "terraform.tfvars":
			first = append(first, file)
		case strings.HasSuffix(name, ".auto.tfvars"):
			rest = append(rest, file)
		}
	}
	return append(first, rest...)
}

func (v *variable) parse(source, text string) setting {
	return func() (cty.Value, error) {
		if v.literal {
			return cty.StringVal(text), nil
		}
		expr, err := parseText([]byte(text), source, hclsyntax.LexExpression, hclsyntax.ParseExpression)
		if err != nil {
			return cty.NilVal, err
		}
		return constant(expr)()
	}
}

func constant(expr hcl.Expression) setting {
	return func() (cty.Value, error) {
		v, diags := expr.Value(nil)
		return v, errorFrom(diags)
	}
}

func readValues(spent *budget, path string) (hcl.Attributes, error) {
	parse := spent.parse
	if strings.HasSuffix(path, ".json") {
		parse = spent.parseJSON
	}
	file, err := parse(path, path)
	if err != nil {
		return nil, err
	}
	attributes, diags := file.Body.JustAttributes()
	return attributes, errorFrom(diags)
}
