package tfconfig

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-cty-funcs/cidr"
	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/hashicorp/go-cty-funcs/encoding"
	ctyuuid "github.com/hashicorp/go-cty-funcs/uuid"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// pure holds the functions that depend on their arguments alone.
var pure = map[string]function.Function{
	"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "log": stdlib.LogFunc,
	"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc, "pow": stdlib.PowFunc,
	"signum": stdlib.SignumFunc, "sum": sumFunc,

	"chomp": stdlib.ChompFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc, "indent": stdlib.IndentFunc,
	"join": stdlib.JoinFunc, "lower": stdlib.LowerFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
	"replace": replaceFunc, "split": stdlib.SplitFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc,
	"title": stdlib.TitleFunc, "trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc,
	"trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc,
	"startswith": textTest(strings.HasPrefix), "endswith": textTest(strings.HasSuffix), "strcontains": textTest(strings.Contains),

	"alltrue": quantifier(cty.True, cty.Value.And), "anytrue": quantifier(cty.False, cty.Value.Or),
	"chunklist": stdlib.ChunklistFunc, "coalesce": coalesceFunc, "coalescelist": stdlib.CoalesceListFunc,
	"compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "distinct": stdlib.DistinctFunc,
	"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "index": indexFunc, "keys": stdlib.KeysFunc,
	"length": lengthFunc, "lookup": lookupFunc, "merge": stdlib.MergeFunc, "one": oneFunc, "range": stdlib.RangeFunc,
	"reverse": stdlib.ReverseListFunc, "setintersection": stdlib.SetIntersectionFunc, "setproduct": stdlib.SetProductFunc,
	"setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc, "slice": stdlib.SliceFunc, "sort": stdlib.SortFunc,
	"matchkeys": matchKeysFunc, "transpose": transposeFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,

	"base64decode": base64DecodeFunc, "base64encode": encoding.Base64EncodeFunc, "base64gzip": textFunc(base64Gzip),
	"textencodebase64": textEncodeFunc, "textdecodebase64": textDecodeFunc,
	"csvdecode": stdlib.CSVDecodeFunc, "jsondecode": jsonDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
	"urlencode": encoding.URLEncodeFunc, "yamldecode": yaml.YAMLDecodeFunc, "yamlencode": yaml.YAMLEncodeFunc,
	"rsadecrypt": crypto.RsaDecryptFunc, "uuidv5": ctyuuid.V5Func,
	"formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc, "timecmp": timeCompareFunc,
	"cidrhost": cidr.HostFunc, "cidrnetmask": cidr.NetmaskFunc, "cidrsubnet": cidr.SubnetFunc, "cidrsubnets": cidr.SubnetsFunc,

	"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
	"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
	"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),

	"sensitive":    markFunc(func(v cty.Value) cty.Value { return v.Mark(sensitive) }),
	"nonsensitive": markFunc(unmarked),
	"issensitive":  markFunc(isSensitive),
}

func unmarked(v cty.Value) cty.Value {
	v, _ = v.Unmark()
	return v
}

func isSensitive(v cty.Value) cty.Value {
	if v.IsMarked() {
		return cty.True
	}
	return unknownIf(!v.IsKnown(), cty.False)
}

// functions returns all functions for one plan or apply.
func (c *Config) functions(planning bool, hide func(...string)) map[string]function.Function {
	all := c.fileFunctions()
	maps.Copy(all, pure)
	all["timestamp"] = applyTimeFunc(planning, func() string { return time.Now().UTC().Format(time.RFC3339) })
	all["uuid"] = applyTimeFunc(planning, uuid.NewString)
	all["bcrypt"] = bcryptFunc(planning)
	plain := maps.Clone(all)
	for name, f := range all {
		all[name] = hidingResult(f, hide)
	}
	all["jsonencode"] = hidingKeys(all["jsonencode"], hide)
	all["yamlencode"] = hidingKeys(all["yamlencode"], hide)
	all["try"] = tryfunc.TryFunc
	all["can"] = tryfunc.CanFunc
	all["nonsensitive"] = nonsensitiveFunc(plain)
	c.addTemplates(all, 0)
	return all
}

// nonsensitiveFunc evaluates its argument itself, with functions that hide
// nothing: the keys of a sensitive map, once declared harmless, stay readable.
func nonsensitiveFunc(plain map[string]function.Function) function.Function {
	return newFunc(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		argument := customdecode.ExpressionClosureFromVal(args[0])
		ctx := argument.EvalContext.NewChild()
		ctx.Functions = plain
		v, diags := argument.Expression.Value(ctx)
		if diags.HasErrors() || unmarked(v).ContainsMarked() {
			// The complaint, or the part that stays sensitive, may hold a secret.
			v, diags = argument.Value()
		}
		return unmarked(v), errorFrom(diags)
	}, customdecode.ExpressionClosureType)
}

// bcryptFunc is unknown in a plan, since each call has a new salt.
func bcryptFunc(planning bool) function.Function {
	if !planning {
		return crypto.BcryptFunc
	}
	return function.New(&function.Spec{
		Params: crypto.BcryptFunc.Params(), VarParam: crypto.BcryptFunc.VarParam(), Type: function.StaticReturnType(cty.String),
		Impl: func([]cty.Value, cty.Type) (cty.Value, error) { return cty.UnknownVal(cty.String), nil },
	})
}

// hidingResult hides what f makes of a secret, such as its base64: a command could
// print that alone.
func hidingResult(f function.Function, hide func(...string)) function.Function {
	spec := &function.Spec{
		Params: slices.Clone(f.Params()), VarParam: f.VarParam(),
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			v, err := f.Call(args)
			if err == nil {
				hide(secretStrings(v)...)
			}
			return v, err
		},
	}
	for i := range spec.Params {
		admitAll(&spec.Params[i])
	}
	if spec.VarParam != nil {
		admitAll(spec.VarParam)
	}
	return function.New(spec)
}

// hidingKeys hides the keys of the sensitive maps that encoder writes out.
func hidingKeys(encoder function.Function, hide func(...string)) function.Function {
	return rawFunc(func(args []cty.Value) (cty.Value, error) {
		hide(secretKeys(nil, args[0], false)...)
		return encoder.Call(args)
	}, 1, 1)
}

func admitAll(p *function.Parameter) {
	p.AllowNull, p.AllowUnknown, p.AllowDynamicType, p.AllowMarked = true, true, true, true
}

// applyTimeFunc is a function whose answer is known only in the apply.
func applyTimeFunc(planning bool, answer func() string) function.Function {
	return newFunc(cty.String, func([]cty.Value) (cty.Value, error) { return unknownIf(planning, cty.StringVal(answer())), nil })
}

// newFunc makes a function whose arguments are known and not null, and whose
// result is sensitive if any of them is.
func newFunc(result cty.Type, impl func([]cty.Value) (cty.Value, error), params ...cty.Type) function.Function {
	spec := &function.Spec{
		Type: function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	}
	for i, t := range params {
		spec.Params = append(spec.Params, function.Parameter{Name: []string{"first", "second", "third"}[i], Type: t})
	}
	return function.New(spec)
}

func textFunc(impl func(string) (string, error)) function.Function {
	return newFunc(cty.String, func(args []cty.Value) (cty.Value, error) {
		text, err := impl(args[0].AsString())
		return cty.StringVal(text), err
	}, cty.String)
}

func textTest(test func(a, b string) bool) function.Function {
	return newFunc(cty.Bool, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	}, cty.String, cty.String)
}

// rawFunc makes a function that sees its arguments as they are.
func rawFunc(impl func([]cty.Value) (cty.Value, error), least, most int) function.Function {
	param := function.Parameter{Name: "value", Type: cty.DynamicPseudoType}
	admitAll(&param)
	return function.New(&function.Spec{
		Params: slices.Repeat([]function.Parameter{param}, least), VarParam: &param,
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if len(args) > most {
				return cty.NilVal, function.NewArgErrorf(most, "there are too many arguments")
			}
			return impl(args)
		},
	})
}

func markFunc(impl func(cty.Value) cty.Value) function.Function {
	return rawFunc(func(args []cty.Value) (cty.Value, error) { return impl(args[0]), nil }, 1, 1)
}
