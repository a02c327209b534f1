package tfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/provisioner"
)

// step is a provisioner block.
type step struct {
	fixed      lifecycle.Step // what is known before evaluation
	kind       string
	where      hcl.Range
	arguments  hcl.Attributes // those that are evaluated
	connection hcl.Attributes // the resource's, overlaid with its own; nil if neither has one

	// variableArguments decide what it does, and hold a reference, so that its
	// revision does not stand for them.
	variableArguments []*hcl.Attribute
}

var keywordArguments = []string{"when", "on_failure"}

// literalStepArguments are read before anything is evaluated.
var literalStepArguments = []Argument{
	{Name: "name", Type: cty.String, Description: "Stands for the step in output, and in if_changed."},
	{Name: "capture", Type: cty.String, Description: "Keeps the step's standard output under this name."},
	{Name: "always", Type: cty.Bool, Description: "Runs a destroy step even on a tainted or deposed object."},
	{Name: "if_changed", Type: stringList, Description: "Runs the step only if one of these earlier steps changed something."},
}

var stepArguments = []Argument{
	{Name: "timeout", Type: cty.String, Description: `Limits each attempt, as in "90s".`},
	{Name: "retries", Type: cty.Number, Description: "How many more attempts may follow a failure."},
	{Name: "retry_delay", Type: cty.String, Description: `The pause before each further attempt, as in "5s".`},
	{Name: "creates", Type: cty.String, Description: "Skips the step if this path exists."},
	{Name: "unless", Type: cty.String, Description: "Skips the step if this command succeeds."},
	{Name: "sensitive", Type: cty.Bool, Description: "Hides the step's standard output, and makes what is captured sensitive."},
	{Name: "hide_output", Type: cty.Bool, Description: "Keeps all that the step prints out of the output and of errors."},
	{Name: "new_login", Type: cty.Bool, Description: "Logs in anew before the step."},
	{Name: "new_host_key", Type: cty.Bool, Description: "Says that the step gives the host a new key, which is then accepted."},
}

// adjustableArguments do not decide what a step does, so they may be changed
// before resuming.
var adjustableArguments = []string{"timeout", "retries", "retry_delay", "interval", "hide_output"}

func provisionerSchema(t ProvisionerType) *hcl.BodySchema {
	attributes := optionalAttributes(append(argumentNames(StepArguments()), keywordArguments...)...)
	for _, a := range t.Arguments {
		attributes = append(attributes, hcl.AttributeSchema{Name: a.Name, Required: a.Required})
	}
	return &hcl.BodySchema{Attributes: attributes, Blocks: []hcl.BlockHeaderSchema{{Type: "connection"}}}
}

// steps reads the provisioner and connection blocks of res.
func (r *reader) steps(res *resource, content *hcl.BodyContent) {
	shared := r.connection(content, nil)
	for _, b := range content.Blocks.OfType("provisioner") {
		if !r.knowsProvisioner(b) {
			continue
		}
		s := r.step(b, shared)
		res.steps = append(res.steps, s)

		capture := s.fixed.Capture
		if capture == "" || slices.Contains(res.captures, capture) {
			continue
		}
		if slices.Contains(res.attributes(), capture) || !hclsyntax.ValidIdentifier(capture) {
			r.at(s.where, "capture needs a name that is not an attribute of %s, and %q will not do", res.typeName, capture)
		}
		res.captures = append(res.captures, capture)
	}
}

func (r *reader) knowsProvisioner(b *hcl.Block) bool {
	kind := b.Labels[0]
	_, known := r.types.provisioners[kind]
	switch {
	case known:
	case retiredProvisioners[kind] != "":
		r.at(b.DefRange, "the %s provisioner no longer exists: upload its files with file, and run %s with remote-exec or from cloud-init", kind, retiredProvisioners[kind])
	default:
		r.at(b.DefRange, "there is no %q provisioner: there are %s", kind, strings.Join(sortedKeys(r.types.provisioners), ", "))
	}
	return known
}

func (r *reader) step(b *hcl.Block, sharedConnection hcl.Attributes) *step {
	kind := b.Labels[0]
	content := r.content(b.Body, r.types.provisionerSchemas[kind])
	s := &step{kind: kind, where: b.DefRange, arguments: maps.Clone(content.Attributes), connection: r.connection(content, sharedConnection)}

	s.fixed.When = r.when(content.Attributes["when"])
	s.fixed.OnFailure = r.onFailure(content.Attributes["on_failure"])
	readLiteralStepArguments(r.literals(content, literalStepArguments), &s.fixed)
	s.fixed.Name = cmp.Or(s.fixed.Name, kind)
	if s.fixed.Always && s.fixed.When != lifecycle.OnDestroy {
		r.at(s.where, "always needs when = destroy")
	}
	for _, name := range append(argumentNames(literalStepArguments), keywordArguments...) {
		delete(s.arguments, name)
	}
	s.fixed.Revision = s.revision(r.src)
	s.variableArguments = variableArguments(s.arguments, r.types.provisioners[kind])
	return s
}

// revision is the text of what the step does. States hold digests of it, so
// its form must never change.
func (s *step) revision(src []byte) string {
	var text strings.Builder
	text.WriteString(s.kind)
	for _, a := range inOrder(s.arguments) {
		if !slices.Contains(adjustableArguments, a.Name) {
			fmt.Fprintf(&text, "\n%s=%q", a.Name, a.Expr.Range().SliceBytes(src))
		}
	}
	return text.String()
}

func (r *reader) when(a *hcl.Attribute) lifecycle.When {
	if a == nil {
		return lifecycle.OnCreate
	}
	items, diags := hcl.ExprList(a.Expr)
	if diags.HasErrors() {
		items = []hcl.Expression{a.Expr}
	}
	var words []string
	for _, item := range items {
		words = append(words, hcl.ExprAsKeyword(unquoted(item)))
	}
	slices.Sort(words)
	switch strings.Join(words, ",") {
	case "create":
		return lifecycle.OnCreate
	case "update":
		return lifecycle.OnUpdate
	case "create,update":
		return lifecycle.OnCreateOrUpdate
	case "destroy":
		return lifecycle.OnDestroy
	}
	r.at(a.Expr.Range(), "when must be create, update, [create, update] or destroy")
	return lifecycle.OnCreate
}

func (r *reader) onFailure(a *hcl.Attribute) lifecycle.OnFailure {
	if a == nil {
		return lifecycle.Fail
	}
	switch hcl.ExprAsKeyword(unquoted(a.Expr)) {
	case "fail":
		return lifecycle.Fail
	case "continue":
		return lifecycle.Continue
	}
	r.at(a.Expr.Range(), "on_failure must be the keyword fail or continue")
	return lifecycle.Fail
}

// connection lays the connection block in content, if there is one, over another.
func (r *reader) connection(content *hcl.BodyContent, under hcl.Attributes) hcl.Attributes {
	b := r.atMostOne(content, "connection")
	if b == nil {
		return under
	}
	merged := hcl.Attributes{}
	maps.Copy(merged, under)
	maps.Copy(merged, r.content(b.Body, r.types.connectionSchema).Attributes)
	return merged
}

func readLiteralStepArguments(a *Arguments, out *lifecycle.Step) {
	out.Name = a.Text("name")
	out.Capture = a.Text("capture")
	out.Always = a.Bool("always")
	out.IfChanged = a.Texts("if_changed")
}

func readStepArguments(a *Arguments, t ProvisionerType, out *lifecycle.Step) {
	// A provisioner that waits has its own timeout, and says more when it is up.
	if !slices.Contains(argumentNames(t.Arguments), "timeout") {
		out.Timeout = a.Duration("timeout")
	}
	out.Retries = a.nonNegative("retries")
	out.RetryDelay = a.Duration("retry_delay")
	out.Creates = a.Text("creates")
	out.Unless = a.Text("unless")
	out.Secret = a.Bool("sensitive")
	out.HideOutput = a.Bool("hide_output")
	out.NewLogin = a.Bool("new_login")
	out.NewHostKey = a.Bool("new_host_key")

	var err error
	out.Provisioner, err = t.New(a)
	if a.unknown || a.problems.failed() {
		return
	}
	if described, ok := out.Provisioner.(provisioner.Describer); ok && err == nil {
		err = described.Validate()
	}
	if err != nil {
		a.fail(a.block, "%w", err)
	}
}
