package tfconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// A reader adds the blocks of one file to a configuration.
type reader struct {
	*Config
	*problems
	src []byte
}

type local struct {
	expr  hcl.Expression
	needs []string // resources, directly or through other locals
	visit visit

	text   string // of expr, abridged
	steady bool   // see [Config.isSteady]
}

type output struct {
	value         hcl.Expression
	sensitive     bool
	preconditions []condition
	dependsOn     []hcl.Traversal
	needs         []string
}

// condition is a validation, precondition or postcondition block.
type condition struct{ test, message hcl.Expression }

var fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "resource", LabelNames: []string{"type", "name"}},
	{Type: "moved"},
	{Type: "removed"},
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "locals"},
	{Type: "output", LabelNames: []string{"name"}},
	{Type: "terraform"},

	// These are listed so that they are refused as Terraform's, not as typos.
	{Type: "module", LabelNames: []string{"name"}},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
	{Type: "ephemeral", LabelNames: []string{"type", "name"}},
	{Type: "check", LabelNames: []string{"name"}},
	{Type: "import"},
}}

var terraformSchema = &hcl.BodySchema{
	Attributes: optionalAttributes("required_version"),
	Blocks:     []hcl.BlockHeaderSchema{{Type: "required_providers"}},
}

var outputSchema = &hcl.BodySchema{
	Attributes: append(requiredAttributes("value"), optionalAttributes("description", "sensitive", "depends_on")...),
	Blocks:     []hcl.BlockHeaderSchema{{Type: "precondition"}},
}

var conditionSchema = &hcl.BodySchema{Attributes: requiredAttributes("condition", "error_message")}

func (c *Config) read() error {
	if info, err := os.Stat(string(c.dir)); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: name the directory that holds the .tf files", c.dir)
	}
	entries, err := os.ReadDir(string(c.dir))
	if err != nil {
		return err
	}
	var p problems
	var spent budget
	found := false
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case entry.IsDir() || strings.HasPrefix(name, "."):
		case strings.HasSuffix(name, ".tf.json"):
			p.add(fmt.Errorf("%s: the JSON syntax is not supported: write it as a .tf file", name))
		case name == "override.tf" || strings.HasSuffix(name, "_override.tf"):
			p.add(fmt.Errorf("%s: override files are not supported: edit the blocks themselves", name))
		case strings.HasSuffix(name, ".tf"):
			found = true
			file, err := spent.parse(filepath.Join(string(c.dir), name), name)
			if err != nil {
				p.add(err)
				return p.err()
			}
			r := reader{Config: c, problems: &p, src: file.Bytes}
			r.file(file.Body)
		}
	}
	// An empty graph would destroy everything.
	if !found && !p.failed() {
		return fmt.Errorf("there are no .tf files in %q", c.dir)
	}
	return p.err()
}

func (r *reader) file(body hcl.Body) {
	for _, b := range r.content(body, fileSchema).Blocks {
		if !r.hasValidLabels(b) {
			continue
		}
		switch b.Type {
		case "resource":
			r.resource(b)
		case "moved":
			r.moved(b)
		case "removed":
			r.removed(b)
		case "variable":
			declare(r.problems, r.variables, b.DefRange, "variable", b.Labels[0], r.variable(b))
		case "locals":
			r.localsBlock(b)
		case "output":
			declare(r.problems, r.outputs, b.DefRange, "output", b.Labels[0], r.output(b))
		case "terraform":
			r.content(b.Body, terraformSchema)
		default:
			r.at(b.DefRange, "%s blocks are not supported: only resource, moved, removed, variable, locals, output and terraform are", b.Type)
		}
	}
}

func declare[T any](p *problems, all map[string]*T, where hcl.Range, kind, name string, declared *T) {
	if all[name] != nil {
		p.at(where, "%s %q is declared twice", kind, name)
	}
	all[name] = declared
}

func (r *reader) localsBlock(b *hcl.Block) {
	attributes, diags := b.Body.JustAttributes()
	r.addDiagnostics(diags)
	for _, a := range inOrder(attributes) {
		text := abridged(string(a.Expr.Range().SliceBytes(r.src)))
		declare(r.problems, r.locals, a.NameRange, "local", a.Name, &local{expr: a.Expr, text: text})
	}
}

func (r *reader) output(b *hcl.Block) *output {
	content := r.content(b.Body, outputSchema)
	return &output{
		value:         expression(content, "value"),
		sensitive:     r.flag(content, "sensitive", false),
		preconditions: r.conditions(content, "precondition"),
		dependsOn:     r.traversals(content, "depends_on"),
	}
}

func (r *reader) conditions(content *hcl.BodyContent, blockType string) (all []condition) {
	for _, b := range content.Blocks.OfType(blockType) {
		inner := r.content(b.Body, conditionSchema)
		all = append(all, condition{test: expression(inner, "condition"), message: expression(inner, "error_message")})
	}
	return all
}
