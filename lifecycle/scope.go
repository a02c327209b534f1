package lifecycle

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/purvey/purvey/lifecycle/internal/mask"
	"github.com/purvey/purvey/lifecycle/internal/strict"
	"github.com/purvey/purvey/lifecycle/state"
)

// Value is a text that may be secret or, in a plan, unknown.
type Value = state.Value

// Values are values by name: Values{"ip": {Text: "192.0.2.7"}}.
type Values = state.Values

// idValue names the value that is new for each object.
const idValue = "id"

// Scope is what a function of a step or resource can know when it is called.
// Its maps must not be changed.
//
// Asking for an instance or a value that cannot be there is a mistake in the
// program. It panics, and so becomes the error of the function that asked.
// As with any panic, that needs the function's own goroutine.
//
// That holds for String of Self and of an instance's Values too. It gives ""
// only for a name that the declaration has before Prepare, such as the Capture
// of a step that was skipped, and for any name of a tainted object that is being
// destroyed. Index the map for any other value that may be absent.
type Scope struct {
	// Address is the runner's name, or the resource's with its key.
	Address string

	// Key is the instance's, if the resource has Keys.
	Key string

	// Self holds the object's "id", triggers and inputs, what Create returned,
	// and what its steps have captured so far. In an update, the inputs are the
	// new ones. It is empty in a resource's Keys, Prepare and Check.
	Self Values

	// Planning means that the answer is for a plan, in which values may be unknown.
	Planning bool

	secrets *mask.Set
	view    *view
	node    *node
	reading *reading // may be nil

	marks      *strict.Set // nil until the scope is checked
	steps      []Step      // the list that is running, if any
	incomplete bool        // the object may never have got all its values
}

// reading notes, in a plan, how far a function has relied on what is yet to come.
type reading struct {
	changing bool // it has seen an instance that is to change
	unknown  bool // it has been given an unknown value
}

// Instance is one object of a resource, as its dependents see it.
type Instance struct {
	Key    string
	Values Values

	// Action is, while planning, what is to be done to it, if anything.
	Action Action

	name    string // the resource's
	tainted bool
	stored  Values // while planning, the inputs that an update starts from
	reading *reading
}

// KeepsInput reports whether the plan leaves the input called name as it is on
// the same object, as an update that is only asked for does. Outside a plan, it
// is true.
func (i Instance) KeepsInput(name string) bool {
	switch i.Action {
	case Create, Replace:
		return false
	case Update, Resume:
		before, had := i.stored[name]
		after, has := i.Values[name]
		return had == has && before.Equal(after)
	default:
		return true
	}
}

// Lookup returns the value called name, if the instance has one. In a plan, an
// object that is yet to be created or provisioned has every name, as unknown.
func (i Instance) Lookup(name string) (Value, bool) {
	v, ok := i.Values[name]
	if !ok && (i.Action == Create || i.Action == Replace || i.Action == Resume) {
		v, ok = Value{Unknown: true}, true
	}
	if v.Unknown && i.reading != nil {
		i.reading.unknown = true
	}
	return v, ok
}

// Value is Lookup for a value that must be there, and panics if it is not.
func (i Instance) Value(name string) Value {
	v, ok := i.Lookup(name)
	if !ok {
		panic(misuseError(fmt.Sprintf("%s has no value %q, only %q; use Instance.Lookup for one that may be absent",
			addressOf(i.name, i.Key), name, slices.Sorted(maps.Keys(i.Values)))))
	}
	return v
}

// LogValue keeps secrets from a log.
func (i Instance) LogValue() slog.Value {
	return slog.GroupValue(slog.String("address", addressOf(i.name, i.Key)), slog.Any("values", i.Values))
}

// Format prints the address and Self, without secrets, whatever the verb.
func (s Scope) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "%s %v", s.Address, s.Self) }

// LogValue keeps secrets from a log.
func (s Scope) LogValue() slog.Value {
	return slog.GroupValue(slog.String("address", s.Address), slog.Any("self", s.Self))
}

// Secret has texts masked from now on.
func (s Scope) Secret(texts ...string) {
	if s.secrets != nil {
		s.secrets.Add(texts...)
	}
}

// Value returns a value of the instance at address, as [Instance.Value] does.
// The address is one that DependsOn covers, or s.Address for a value of Self.
func (s Scope) Value(address, name string) Value {
	if address == s.Address && s.Self != nil {
		return Instance{name: cmp.Or(address, "Self"), Values: s.Self}.Value(name)
	}
	in, ok := s.Instance(address)
	if !ok {
		panic(misuseError("there is no instance " + address))
	}
	return in.Value(name)
}

// Instance returns the one at address, if there is one. While destroying, it is
// as it was before this apply. DependsOn must cover the address.
func (s Scope) Instance(address string) (Instance, bool) {
	return s.instance(s.dependency(address))
}

// Instances returns those of a resource in DependsOn, in the order of its keys.
func (s Scope) Instances(name string) []Instance {
	n, _ := s.dependency(name)
	var all []Instance
	for _, key := range s.view.keys(n) {
		in, _ := s.instance(n, key)
		all = append(all, in)
	}
	return all
}

func (s Scope) instance(n *node, key string) (Instance, bool) {
	in, ok := s.view.instance(n, key)
	if s.reading != nil {
		in.reading = s.reading
		s.reading.changing = s.reading.changing || in.Action != ""
	}
	if ok {
		s.checkInstance(n, in)
	}
	return in, ok
}

func (s Scope) dependency(address string) (*node, string) {
	name, key := splitAddress(address)
	if s.node == nil || !s.node.covers(name, key) {
		panic(misuseError(address + " is not in DependsOn: check its spelling, or add it there"))
	}
	return s.node.dependency(name), key
}

// Once returns what f does, and calls it only once for each key in a plan, and
// once more in the apply. It is for work that many instances share. A key
// stands for one type.
func Once[T any](s Scope, key string, f func() (T, error)) (T, error) {
	if s.view == nil {
		return f()
	}
	once, ok := s.view.shared.Load(key)
	if !ok {
		once, _ = s.view.shared.LoadOrStore(key, sync.OnceValues(f))
	}
	return once.(func() (T, error))()
}

// A view is all resources at one stage: as they were stored, as planned, or as
// applied so far.
type view struct {
	planning bool
	secrets  *mask.Set
	keys     func(*node) []string
	instance func(n *node, key string) (Instance, bool)
	shared   sync.Map // for Once
}

func (v *view) scope(n *node, key string, self Values) Scope {
	return Scope{Address: addressOf(n.name, key), Key: key, Self: self, Planning: v.planning, secrets: v.secrets, view: v, node: n}
}

func instanceOf(r *state.Record) (Instance, bool) {
	if r == nil {
		return Instance{}, false
	}
	return Instance{name: r.Name, Key: r.Key, Values: r.Self(), tainted: r.Tainted}, true
}

func addressOf(name, key string) string { return state.Record{Name: name, Key: key}.Address() }

func splitAddress(address string) (name, key string) {
	name, key, _ = strings.Cut(address, "[")
	return name, strings.TrimSuffix(key, "]")
}
