// Package tfconfig turns Terraform's .tf files into a [lifecycle.Graph], so
// that a tool can accept the blocks that its users already write.
//
// It reads terraform_data and null_resource, variables, locals, outputs, moved
// and removed blocks, provisioners and connections. A [Loader] adds the
// program's own types. Anything else, such as a module or a data source, is
// refused. It only translates: every rule is package lifecycle's.
//
// A mistake in the files is reported with its file and line. [errors.As] gives
// the [hcl.Diagnostics] behind such an error, with their ranges.
package tfconfig

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/purvey/purvey/internal/realpath"
	"github.com/purvey/purvey/internal/textfile"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/internal/mask"
)

// Config is a directory of .tf files, read and checked. It is safe for
// concurrent use.
type Config struct {
	dir   directory
	types *registry

	variables map[string]*variable
	locals    map[string]*local
	resources map[string]*resource
	outputs   map[string]*output
	declared  []*resource // in the order written
	moves     []move

	// declaredAttributes are the names in the object types of variables.
	declaredAttributes map[string]bool
}

// A Loader reads .tf files that use types of the program's own, each under its
// name, as well as those built in. The zero value has only the latter.
type Loader struct {
	Resources    map[string]Type
	Provisioners map[string]ProvisionerType
	Connections  map[string]ConnectionType
}

// Load is [Loader.Load] for a program that adds only resource types, or none.
func Load(dir string, types map[string]Type) (*Config, error) {
	return Loader{Resources: types}.Load(dir)
}

// Load reads the .tf files in dir. It finds all that can be found wrong without
// the variables' values, as "terraform validate" does. Relative paths in the
// files start at dir.
func (l Loader) Load(dir string) (*Config, error) {
	types, err := newRegistry(l)
	if err != nil {
		return nil, err
	}
	root, err := newDirectory(dir)
	if err != nil {
		return nil, err
	}
	c := &Config{
		dir: root, types: types,
		variables: map[string]*variable{}, locals: map[string]*local{},
		resources: map[string]*resource{}, outputs: map[string]*output{},
		declaredAttributes: map[string]bool{},
	}
	for _, stage := range []func() error{c.read, c.resolveMoves, c.resolveReferences, c.checkGraph, c.check} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Graph returns the resources and outputs, for the given values of the
// variables. The caller sets its State.
func (c *Config) Graph(v Variables) (lifecycle.Graph, error) {
	values, secrets, err := c.assign(v)
	if err != nil {
		return lifecycle.Graph{}, masked(err, secrets)
	}
	b := &binding{c, values}
	g := lifecycle.Graph{Secrets: secrets, SecretParts: secretParts, Resources: make([]lifecycle.Resource, len(c.declared))}
	for i, r := range c.declared {
		g.Resources[i], err = b.resource(r)
		if err != nil {
			return lifecycle.Graph{}, masked(err, secrets)
		}
	}
	for _, name := range sortedKeys(c.outputs) {
		g.Outputs = append(g.Outputs, b.output(name, c.outputs[name]))
	}
	return g, nil
}

// binding is a configuration with values for its variables.
type binding struct {
	*Config
	vars cty.Value
}

// A directory is where relative paths start. It is absolute, or ".".
type directory string

const workingDirectory directory = "."

func newDirectory(path string) (directory, error) {
	if filepath.Clean(path) == "." {
		return workingDirectory, nil
	}
	path, err := realpath.Abs(path)
	return directory(path), err
}

// resolve keeps a trailing slash, which has a meaning in a source.
func (d directory) resolve(path string) string {
	path = textfile.Expand(path)
	if path == "" || d == workingDirectory || filepath.IsAbs(path) {
		return path
	}
	return string(d) + string(filepath.Separator) + path
}

func masked(err error, secrets []string) error {
	var set mask.Set
	set.Add(secrets...)
	return set.Error(err)
}

// sortedKeys makes errors come out the same each time.
func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
