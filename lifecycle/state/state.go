// Package state keeps what package lifecycle remembers: a [Record] for each
// object that exists.
//
// [File] is the store for real use. It survives a kill at any moment, and
// admits one writer at a time. [Memory] is for tests and for work that need
// not be remembered. A store of your own, in a database for instance, proves
// itself with package statetest.
//
// A record holds no connection settings. It does hold the secret values that a
// resource was given or captured, which [Encrypted] seals in any store.
package state

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
)

// ErrLocked means that a writer has the store.
var ErrLocked = errors.New("in use by another run")

// A Store keeps records by their ID. It is safe for concurrent use.
type Store interface {
	// Load returns all records, in any order, and changes nothing. They are
	// the caller's to alter. While there is a writer it may fail with
	// [ErrLocked].
	Load(ctx context.Context) ([]Record, error)

	// Lock returns the only writer, or soon fails with [ErrLocked]. The lock
	// lasts until the writer is closed or its process ends.
	Lock(ctx context.Context) (Writer, error)
}

// A Writer changes a locked [Store]. It is used by one goroutine at a time.
type Writer interface {
	// Load is [Store.Load] under the lock.
	Load(ctx context.Context) ([]Record, error)

	// Save puts records and removes those with the given IDs, if there are
	// any. It does all or nothing, and returns once that would survive a crash.
	Save(ctx context.Context, put []Record, remove []string) error

	// Close releases the lock. Later saves fail, and closing again does nothing.
	Close() error
}

// Record is one object: an instance of a resource, or an output. It marshals
// to JSON without loss.
type Record struct {
	// ID is new for each object. A replacement has another.
	ID string `json:"id"`

	// Name is the resource's, and Key the instance's, if it has one.
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`

	// Output, unless nil, makes this the record of the output called Name.
	Output *Value `json:"output,omitempty"`

	// Tainted means that its steps did not finish, or that it was marked by hand.
	Tainted bool `json:"tainted,omitempty"`

	// Creating means that its Create function was called and has not returned,
	// so whether it exists is not known.
	Creating bool `json:"creating,omitempty"`

	// Deposed means that a replacement has taken its address, and it is yet to
	// be destroyed.
	Deposed bool `json:"deposed,omitempty"`

	// Triggers and Inputs are what it was given. Values are what its Create
	// function returned and its steps captured.
	Triggers Values `json:"triggers,omitempty"`
	Inputs   Values `json:"inputs,omitempty"`
	Values   Values `json:"values,omitempty"`

	// Done counts the steps behind a tainted object, and Revision is a digest
	// of those. Without a Revision it cannot be resumed.
	Done     int    `json:"done,omitempty"`
	Revision string `json:"revision,omitempty"`

	// Settings has salted digests of the values that those steps were made from,
	// by the step's number. None is of a secret.
	Settings map[int][]string `json:"settings,omitempty"`

	// Unfinished means that an update has begun and not succeeded, or that the
	// object has not passed its turn in a rollout. The next apply updates it.
	Unfinished bool `json:"unfinished,omitempty"`

	// Unchecked means that it has yet to pass its resource's Check, outside a
	// rollout. The next apply asks again, and changes nothing for that.
	Unchecked bool `json:"unchecked,omitempty"`

	// Triggered means that something which its resource watches has changed
	// since it was made. The next apply replaces it.
	Triggered bool `json:"triggered,omitempty"`

	// Pending passes to the object's replacement.
	Pending Pending `json:"pending,omitzero"`

	// Work, unless empty, stands for ID as the name under which its commands
	// run. It is that of a predecessor whose commands may still be running.
	Work string `json:"work,omitempty"`

	// HostKeys are the SSH host keys that it has relied on, by address.
	HostKeys map[string]string `json:"host_keys,omitempty"`

	Definition
}

// Pending is what steps have left open. Its entries hold salted digests, and
// mean something only to package lifecycle.
type Pending struct {
	// Begun stands for the guards whose steps have begun and not succeeded.
	Begun []string `json:"begun,omitempty"`

	// Owed has the names of steps that may have changed something which an
	// IfChanged step is yet to answer. Each lists the steps that already have,
	// or need not.
	Owed map[string][]string `json:"owed,omitempty"`

	// Doubted, unless zero, means that the first create step from this number on
	// may have begun. It comes from a record of format 1, which does not say.
	Doubted int `json:"doubted,omitempty"`
}

// IsZero reports whether nothing is open.
func (p Pending) IsZero() bool { return len(p.Begun) == 0 && len(p.Owed) == 0 && p.Doubted == 0 }

// Clone returns a copy that shares nothing with p.
func (p Pending) Clone() Pending {
	clone := Pending{Begun: slices.Clone(p.Begun), Owed: maps.Clone(p.Owed), Doubted: p.Doubted}
	for name, answered := range p.Owed {
		clone.Owed[name] = slices.Clone(answered)
	}
	return clone
}

// Definition is what must be known of a resource once the program no longer
// has it.
type Definition struct {
	DependsOn           []string `json:"depends_on,omitempty"`
	CreateBeforeDestroy bool     `json:"create_before_destroy,omitempty"`

	// HasDestroy means that it had a Destroy function.
	HasDestroy bool `json:"has_destroy,omitempty"`

	// DestroySteps names its destroy steps, by their place in the list.
	DestroySteps map[int]string `json:"destroy_steps,omitempty"`
}

// Address returns Name, and Key in brackets if there is one.
func (r Record) Address() string {
	if r.Key == "" {
		return r.Name
	}
	return r.Name + "[" + r.Key + "]"
}

// LogValue keeps secrets from a log.
func (r Record) LogValue() slog.Value {
	return slog.GroupValue(slog.String("address", r.Address()), slog.Bool("tainted", r.Tainted), slog.Any("values", r.Self()))
}

// Compare orders records by name and then by key, with numbers in their order.
func Compare(a, b *Record) int {
	if c := strings.Compare(a.Name, b.Name); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(digits(a.Key), digits(b.Key)), strings.Compare(a.Key, b.Key), strings.Compare(a.ID, b.ID))
}

// digits is the length of a key that is a number. Other keys come after those.
func digits(key string) int {
	if strings.ContainsFunc(key, func(r rune) bool { return r < '0' || r > '9' }) {
		return math.MaxInt
	}
	return len(key)
}

// Self returns all the object's values in a new map. "id" is ID, unless Values
// has its own. Inputs and triggers hide values of the same name.
func (r Record) Self() Values {
	self := Values{"id": {Text: r.ID}}
	maps.Copy(self, r.Values)
	maps.Copy(self, r.Triggers)
	maps.Copy(self, r.Inputs)
	return self
}

func (r Record) clone() Record {
	if r.Output != nil {
		r.Output = new(*r.Output)
	}
	r.Triggers = maps.Clone(r.Triggers)
	r.Inputs = maps.Clone(r.Inputs)
	r.Values = maps.Clone(r.Values)
	r.Settings = maps.Clone(r.Settings)
	for number, digests := range r.Settings {
		r.Settings[number] = slices.Clone(digests)
	}
	r.Pending = r.Pending.Clone()
	r.HostKeys = maps.Clone(r.HostKeys)
	r.DependsOn = slices.Clone(r.DependsOn)
	r.DestroySteps = maps.Clone(r.DestroySteps)
	return r
}
