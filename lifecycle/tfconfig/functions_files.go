package tfconfig

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/purvey/purvey/internal/textfile"
	"github.com/purvey/purvey/provisioner"
)

// maxTemplates is how deep templates may include templates.
const maxTemplates = 16

// A hashing is a hash function, and the form in which its sum is written.
type hashing struct {
	hash func() hash.Hash
	text func([]byte) string
}

var hashings = map[string]hashing{
	"md5": {md5.New, hex.EncodeToString}, "sha1": {sha1.New, hex.EncodeToString},
	"sha256": {sha256.New, hex.EncodeToString}, "base64sha256": {sha256.New, base64.StdEncoding.EncodeToString},
	"sha512": {sha512.New, hex.EncodeToString}, "base64sha512": {sha512.New, base64.StdEncoding.EncodeToString},
}

func (h hashing) of(r io.Reader) (string, error) {
	sum := h.hash()
	_, err := io.Copy(sum, r)
	return h.text(sum.Sum(nil)), err
}

// fileFunctions returns those that deal with paths and files, and the hashes.
func (c *Config) fileFunctions() map[string]function.Function {
	all := map[string]function.Function{
		"basename":   textFunc(func(path string) (string, error) { return filepath.Base(path), nil }),
		"dirname":    textFunc(func(path string) (string, error) { return filepath.Dir(path), nil }),
		"pathexpand": textFunc(func(path string) (string, error) { return textfile.Expand(path), nil }),
		"abspath": textFunc(func(path string) (string, error) {
			path, err := filepath.Abs(cmp.Or(c.dir.resolve(path), string(c.dir)))
			return filepath.ToSlash(path), err
		}),
		"file": textFunc(c.readText),
		"filebase64": textFunc(func(path string) (string, error) {
			data, err := c.readBytes(path)
			return base64.StdEncoding.EncodeToString(data), err
		}),
		"digest":     c.digestFunc(),
		"fileexists": newFunc(cty.Bool, c.fileExists, cty.String),
		"fileset":    newFunc(cty.Set(cty.String), c.fileSet, cty.String, cty.String),
	}
	for name, h := range hashings {
		all[name] = textFunc(func(text string) (string, error) { return h.of(strings.NewReader(text)) })
		all["file"+name] = textFunc(func(path string) (string, error) {
			f, err := os.Open(c.dir.resolve(path))
			if err != nil {
				return "", err
			}
			defer f.Close()
			return h.of(f)
		})
	}
	return all
}

// digestFunc is [provisioner.Digest] of a source, and of a list of excludes if one follows.
func (c *Config) digestFunc() function.Function {
	return function.New(&function.Spec{
		Params:   []function.Parameter{{Name: "source", Type: cty.String}},
		VarParam: &function.Parameter{Name: "exclude", Type: stringList},
		Type:     function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			source := provisioner.File{Source: c.dir.resolve(args[0].AsString())}
			if len(args) > 2 {
				return cty.NilVal, function.NewArgErrorf(2, "there are too many arguments")
			}
			if len(args) == 2 {
				if !args[1].IsWhollyKnown() {
					return cty.UnknownVal(cty.String), nil
				}
				if err := gocty.FromCtyValue(args[1], &source.Exclude); err != nil {
					return cty.NilVal, function.NewArgError(1, err)
				}
			}
			sum, err := provisioner.Digest(context.Background(), source)
			return cty.StringVal(sum), err
		},
	})
}

func (c *Config) readBytes(path string) ([]byte, error) {
	data, err := readAtMost(c.dir.resolve(path))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: upload it as a source instead", path, maxBytes>>20)
	}
	return data, err
}

func (c *Config) readText(path string) (string, error) {
	data, err := c.readBytes(path)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8 text: save it as that, or use filebase64", path)
	}
	return string(data), err
}

func (c *Config) fileExists(args []cty.Value) (cty.Value, error) {
	info, err := os.Stat(c.dir.resolve(args[0].AsString()))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cty.False, nil
	case err == nil && !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", args[0].AsString())
	}
	return cty.True, err
}

func (c *Config) fileSet(args []cty.Value) (cty.Value, error) {
	// The directory is no pattern, whatever is in its name.
	dir := cmp.Or(c.dir.resolve(args[0].AsString()), string(c.dir))
	base, pattern := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(args[1].AsString())))
	root := os.DirFS(filepath.Join(dir, base))
	matches, err := doublestar.Glob(root, pattern, doublestar.WithFailOnIOErrors())
	var files []cty.Value
	for _, match := range matches {
		if info, err := fs.Stat(root, match); err == nil && info.Mode().IsRegular() {
			files = append(files, cty.StringVal(filepath.ToSlash(filepath.Join(".", base, match))))
		}
	}
	if files == nil {
		return cty.SetValEmpty(cty.String), err
	}
	return cty.SetVal(files), err
}

// addTemplates completes functions with templatefile and templatestring, which
// can use them all.
func (c *Config) addTemplates(functions map[string]function.Function, depth int) {
	for _, name := range []string{"templatefile", "templatestring"} {
		functions[name] = function.New(&function.Spec{
			Params: []function.Parameter{{Name: "template", Type: cty.String}, {Name: "vars", Type: cty.DynamicPseudoType, AllowMarked: true}},
			Type:   function.StaticReturnType(cty.DynamicPseudoType),
			Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
				if depth == maxTemplates {
					return cty.NilVal, fmt.Errorf("templates are nested more than %d deep", maxTemplates)
				}
				inner := maps.Clone(functions)
				c.addTemplates(inner, depth+1)
				template, ctx, err := c.openTemplate(name, args[0].AsString(), args[1], inner)
				if err != nil {
					return cty.NilVal, err
				}
				v, diags := template.Value(ctx)
				return v, errorFrom(diags)
			},
		})
	}
}

// openTemplate takes the name and the arguments of a template function, and
// returns the template with the context in which to evaluate it.
func (c *Config) openTemplate(funcName, source string, vars cty.Value, functions map[string]function.Function) (hclsyntax.Expression, *hcl.EvalContext, error) {
	name, text := "template", source
	if funcName == "templatefile" {
		content, err := c.readText(source)
		if err != nil {
			return nil, nil, err
		}
		name, text = source, content
	}
	vars, marks := vars.Unmark()
	if !isKeyed(vars.Type()) {
		return nil, nil, errors.New("a template's variables must be a map")
	}
	ctx := &hcl.EvalContext{Functions: functions, Variables: map[string]cty.Value{}}
	for name, v := range vars.AsValueMap() {
		ctx.Variables[name] = v.WithMarks(marks)
	}
	template, err := parseText([]byte(text), name, hclsyntax.LexTemplate, hclsyntax.ParseTemplate)
	return template, ctx, err
}
