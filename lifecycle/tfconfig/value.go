package tfconfig

import (
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
)

type mark int

const (
	sensitive mark = iota

	// echoed is sensitive too. Terraform lets the mark go between a
	// terraform_data's input and output, so outputs need not declare it.
	echoed
)

// note lists the parts of a value that are sensitive or unknown, so that the
// other parts stay of use.
type note struct {
	Sensitive []string `json:"sensitive,omitempty"`
	Unknown   []string `json:"unknown,omitempty"`
}

func pathText(path cty.Path) string {
	var text strings.Builder
	for _, step := range path {
		switch step := step.(type) {
		case cty.GetAttrStep:
			text.WriteString(strconv.Quote(step.Name))
		case cty.IndexStep:
			key, _ := json.Marshal(ctyjson.SimpleJSONValue{Value: step.Key})
			text.WriteString("[" + string(key) + "]")
		}
	}
	return text.String()
}

func encode(v cty.Value) (lifecycle.Value, error) {
	v, marked := v.UnmarkDeepWithPaths()
	out := lifecycle.Value{Secret: len(marked) > 0, Unknown: !v.IsWhollyKnown()}
	if v.Type() == cty.String && !v.IsNull() {
		if v.IsKnown() {
			out.Text = v.AsString()
		}
		return out, nil
	}
	if out.Secret || out.Unknown {
		out.Note = noteOn(v, marked)
		v = cty.UnknownAsNull(v)
	}
	kind, err := ctyjson.MarshalType(v.Type())
	if err != nil {
		return out, err
	}
	text, err := ctyjson.Marshal(v, v.Type())
	out.Type, out.Text = string(kind), string(text)
	return out, err
}

func noteOn(v cty.Value, marked []cty.PathValueMarks) string {
	var n note
	for _, m := range marked {
		n.Sensitive = append(n.Sensitive, pathText(m.Path))
	}
	_ = cty.Walk(v, func(path cty.Path, part cty.Value) (descend bool, _ error) {
		if !part.IsKnown() || part.Type().IsSetType() && !part.IsWhollyKnown() {
			n.Unknown = append(n.Unknown, pathText(path))
			return false, nil
		}
		return true, nil
	})
	slices.Sort(n.Sensitive)
	slices.Sort(n.Unknown)
	text, _ := json.Marshal(n)
	return string(text)
}

func decode(in lifecycle.Value) (cty.Value, error) {
	v, err := decodeText(in)
	if err != nil {
		return v, err
	}
	var n note
	if in.Note == "" || json.Unmarshal([]byte(in.Note), &n) != nil {
		return markIf(in.Secret, unknownIf(in.Unknown, v)), nil
	}
	return cty.Transform(v, func(path cty.Path, part cty.Value) (cty.Value, error) {
		text := pathText(path)
		_, unknown := slices.BinarySearch(n.Unknown, text)
		_, secret := slices.BinarySearch(n.Sensitive, text)
		return markIf(secret, unknownIf(unknown, part)), nil
	})
}

func decodeText(in lifecycle.Value) (cty.Value, error) {
	if in.Type == "" {
		return cty.StringVal(in.Text), nil
	}
	kind, err := ctyjson.UnmarshalType([]byte(in.Type))
	if err != nil { // a Create function may name the type as it likes
		kind, err = ctyjson.ImpliedType([]byte(in.Text))
	}
	if err != nil {
		return cty.DynamicVal, err
	}
	return ctyjson.Unmarshal([]byte(in.Text), kind)
}

func unknownIf(unknown bool, v cty.Value) cty.Value {
	if unknown {
		return cty.UnknownVal(v.Type())
	}
	return v
}

func markIf(secret bool, v cty.Value) cty.Value {
	if secret {
		return v.Mark(sensitive)
	}
	return v
}

// elementsOf and holdsSensitive stand in for methods that are missing from the
// old cty to which Packer's plugins are tied.
func elementsOf(collection cty.Value) iter.Seq2[cty.Value, cty.Value] {
	return func(yield func(key, element cty.Value) bool) {
		collection.ForEachElement(func(key, element cty.Value) (stop bool) { return !yield(key, element) })
	}
}

func holdsSensitive(v cty.Value) bool {
	_, marks := v.UnmarkDeep()
	_, found := marks[sensitive]
	return found
}

func isKeyed(t cty.Type) bool { return t.IsMapType() || t.IsObjectType() }

func isSequence(t cty.Type) bool { return t.IsListType() || t.IsTupleType() }

// secretParts is [lifecycle.Graph.SecretParts].
func secretParts(stored lifecycle.Value) []string {
	if stored.Type == "" {
		return nil
	}
	v, err := decode(stored)
	if err != nil { // an expression that reads it reports that
		return nil
	}
	return secretStringsAndNumbers(v)
}

func secretStrings(v cty.Value) (texts []string) {
	for _, leaf := range sensitiveLeaves(nil, v, false) {
		if leaf.Type() == cty.String {
			texts = append(texts, leaf.AsString())
		}
	}
	return texts
}

func secretStringsAndNumbers(v cty.Value) (texts []string) {
	for _, leaf := range sensitiveLeaves(nil, v, false) {
		switch leaf.Type() {
		case cty.String:
			texts = append(texts, leaf.AsString())
		case cty.Number:
			texts = append(texts, leaf.AsBigFloat().Text('f', -1))
		}
	}
	return texts
}

// sensitiveLeaves appends the known primitives in v that are marked, or are
// inside something that is.
func sensitiveLeaves(leaves []cty.Value, v cty.Value, insideMarked bool) []cty.Value {
	marked := insideMarked || v.IsMarked()
	v, _ = v.Unmark()
	switch {
	case !v.IsKnown() || v.IsNull():
	case v.CanIterateElements():
		for _, part := range elementsOf(v) {
			leaves = sensitiveLeaves(leaves, part, marked)
		}
	case marked:
		leaves = append(leaves, v)
	}
	return leaves
}

// secretKeys appends the keys of the maps in v that are marked, or are inside
// something that is. An object's may be mere names, such as "user", so each of
// those is secret only in front of its value, as JSON has the two.
func secretKeys(texts []string, v cty.Value, insideMarked bool) []string {
	marked := insideMarked || v.IsMarked()
	v = unmarked(v)
	if !v.IsKnown() || v.IsNull() || !v.CanIterateElements() {
		return texts
	}
	for key, part := range elementsOf(v) {
		texts = secretKeys(texts, part, marked)
		switch {
		case !marked:
		case v.Type().IsMapType():
			texts = append(texts, key.AsString())
		case v.Type().IsObjectType() && part.IsKnown() && !part.IsNull() && part.Type() == cty.String:
			entry, _ := json.Marshal(map[string]string{key.AsString(): unmarked(part).AsString()}) // strings cannot fail
			texts = append(texts, string(entry[1:len(entry)-1]))
		}
	}
	return texts
}

// Attributes returns an object's values under the names that .tf files use.
// An argument of a built-in type that was not given is JSON's null.
func Attributes(r state.Record) lifecycle.Values {
	values := r.Self()
	typeName, _, _ := strings.Cut(r.Name, ".")
	for _, name := range builtinResources[typeName].Optional {
		if _, ok := values[name]; !ok {
			values[name] = lifecycle.Value{Text: "null", Type: `"dynamic"`}
		}
	}
	if typeName == dataType {
		values["output"] = values["input"]
	}
	return values
}
