package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/internal/fields"
	"github.com/purvey/purvey/lifecycle/state"
)

// MaxInstances is the most instances that a graph can have in all.
const MaxInstances = 100_000

// A Resource is something that is created once, provisioned, and some day
// destroyed. Only Name is required; without Create it is a null_resource.
//
// Its functions may be called concurrently for different instances. A panic in
// one is that instance's error.
type Resource struct {
	// Name identifies it from one run to the next. It cannot hold "[".
	Name string

	// MovedFrom lists names that the resource had before. Objects that are
	// stored under one become this resource's, with their keys, and nothing runs.
	MovedFrom []string

	// MovedKeys does the same for single objects, and comes first. It maps a
	// former address, such as "web[0]" or "server", to the object's key now,
	// which is empty if the resource has no Keys.
	MovedKeys map[string]string

	// DependsOn names the resources that are created before this one and
	// destroyed after it. Only their values can be read from a [Scope]. With the
	// address of one instance, it does not wait for the others to be created.
	DependsOn []string

	// Keys, unless nil, gives the resource one instance for each key, as count
	// and for_each do. An instance's address is "name[key]". The keys must be
	// known in the plan. An object keeps its life when it goes from having no
	// key to the key "0", or back.
	Keys func(Scope) ([]string, error)

	// A change in Triggers replaces the object. A change in Inputs updates it
	// in place, with Update and the update steps. Both are stored, and are part
	// of [Scope.Self].
	Triggers, Inputs Values

	// Prepare, unless nil, fills in what depends on the key or on other
	// resources. It is given a copy of the resource, and may assign Triggers,
	// Inputs and ReplaceTriggeredBy; any other change is an error. It is called
	// in the plan, and again before the instance is changed.
	Prepare func(s Scope, r *Resource) error

	// Create makes the object and returns what there is to know of it, such as
	// its address. With an error, values mean that something was made: it is
	// kept, tainted, so that Destroy can remove it.
	Create func(ctx context.Context, s Scope) (Values, error)

	// Update brings the object in line with new Inputs, before its update steps.
	// If either fails, the old inputs stay and the next apply tries again.
	Update func(ctx context.Context, s Scope) error

	// UpdateValues is an Update that returns new values, such as another
	// address. Renewed names those that it may change: they are unknown in the
	// plan of an update, while the object's other values stay known.
	UpdateValues func(ctx context.Context, s Scope) (Values, error)
	Renewed      []string

	// Destroy removes the object, after its destroy steps. It is called again
	// if a run is killed before that is recorded, so an object that is already
	// gone should be no error.
	Destroy func(ctx context.Context, s Scope) error

	// Connection says how steps reach the object. The key of a host that is
	// neither pinned nor in known_hosts is remembered from the first login,
	// for all resources of the state. A Host that is among the values which
	// Create has returned is taken to be a new machine, and its older key is
	// forgotten.
	Connection func(Scope) connection.Config

	// Steps run in order: after Create, after Update, or before Destroy. Editing
	// them neither replaces nor updates the object.
	Steps []Step

	// Check, unless nil, is a condition on an instance. It is asked in the plan,
	// where values may be unknown, and after each change. Its error holds up
	// dependents, and does not taint. Each later apply asks again until it passes.
	Check func(s Scope, self Instance) error

	// Rollout, unless zero, changes the instances a batch at a time. Without
	// one, all old objects may be destroyed before any replacement is made.
	Rollout Rollout

	// CreateBeforeDestroy makes a replacement before the old object goes, whose
	// destroy steps are then skipped. It spreads to all that this depends on.
	CreateBeforeDestroy bool

	// PreventDestroy refuses any plan that destroys or replaces an instance.
	PreventDestroy bool

	// ReplaceTriggeredBy replaces the object when another is updated or
	// replaced. What it names must be in DependsOn. After that change the object
	// stays due, across failures and kills, unless the list is emptied.
	ReplaceTriggeredBy []Watch

	// IgnoreChanges, unless nil, is given an existing object's stored and
	// wanted triggers, and then its inputs, and returns those to go by. A
	// replacement gets what is wanted.
	IgnoreChanges func(stored, wanted Values) Values

	// Removed, unless empty, says that the resource is to have no objects.
	// [Destroy] destroys them, with Destroy and the destroy steps, and
	// [Forget] only drops their records.
	Removed Action
}

// Watch is an entry of [Resource.ReplaceTriggeredBy].
type Watch struct {
	// Address is an instance's, or a resource's name for any of its instances.
	Address string

	// Changed, unless nil, picks the updates and replacements that count.
	Changed func(before, after Instance) bool
}

// An Output is a value that is worked out from resources and kept in the state.
type Output struct {
	Name      string
	DependsOn []string

	// Value is called in the plan, and again once DependsOn are applied; if they
	// fail, the plan's answer stands if it is known. JSON's null is not kept.
	Value func(Scope) (Value, error)
}

func (r *Resource) validate() error {
	switch {
	case r.Name == "" || strings.Contains(r.Name, "["):
		return errors.New(`a resource needs a name, without "["`)
	case r.Removed != "" && r.Removed != Destroy && r.Removed != Forget:
		return errors.New("its Removed is neither Destroy nor Forget")
	case r.Update != nil && r.UpdateValues != nil:
		return errors.New("it has both Update and UpdateValues: keep one")
	case (r.UpdateValues == nil) != (len(r.Renewed) == 0):
		return errors.New("UpdateValues and Renewed go together: Renewed names the values that UpdateValues returns")
	}
	return cmp.Or(r.Rollout.validate(), validateSteps(r.Steps, r.Connection != nil), r.checkValueNames())
}

// checkValueNames refuses to capture or renew what a trigger or input would hide.
func (r *Resource) checkValueNames() error {
	for i := range r.Steps {
		step := &r.Steps[i]
		if err := step.checkCapture(r.Triggers, r.Inputs); err != nil {
			return &StepError{Number: i + 1, Name: step.name(), Err: err}
		}
	}
	for _, name := range r.Renewed {
		if reservedName(name, r.Triggers, r.Inputs) {
			return fmt.Errorf("%q cannot be renewed: it is the id, a trigger or an input", name)
		}
	}
	return nil
}

func (r *Resource) hasSteps(when When) bool {
	for i := range r.Steps {
		if r.Steps[i].When.overlaps(when) {
			return true
		}
	}
	return false
}

// updatable reports whether an update has anything to run.
func (r *Resource) updatable() bool {
	return r.Update != nil || r.UpdateValues != nil || r.hasSteps(OnUpdate)
}

// callKeys calls Keys, which must be set.
func (r *Resource) callKeys(s Scope) ([]string, error) {
	s, end := s.checked()
	defer end()
	return r.Keys(s)
}

// callCheck calls Check, which must be set.
func (r *Resource) callCheck(s Scope, self Instance) error {
	s, end := s.checked()
	defer end()
	s.checkInstance(s.node, self)
	return r.Check(s, self)
}

// wanted is what a resource asks of one instance.
type wanted struct {
	triggers, inputs Values
	watches          []Watch
}

// wanted calls Prepare, if there is one, and checks the outcome.
func (r *Resource) wanted(s Scope) (wanted, error) {
	if r.Prepare != nil {
		prepared, err := r.prepared(s)
		if err != nil {
			return wanted{}, err
		}
		r = prepared
	}
	for name := range r.Triggers {
		if _, twice := r.Inputs[name]; twice {
			return wanted{}, fmt.Errorf("%q is both a trigger and an input", name)
		}
	}
	for _, values := range []Values{r.Triggers, r.Inputs} {
		addSecrets(s.secrets, values)
		for name, v := range values {
			if v.Unknown && !s.Planning {
				return wanted{}, fmt.Errorf("%q is still unknown", name)
			}
		}
	}
	return wanted{r.Triggers, r.Inputs, r.ReplaceTriggeredBy}, nil
}

// prepared returns a copy of the resource that its Prepare function has filled in.
func (r *Resource) prepared(s Scope) (*Resource, error) {
	declared := *r
	declared.MovedKeys = nil // it may be as large as all instances together
	prepared := fields.Copy(declared)
	prepared.Triggers = merge(r.Triggers)
	prepared.Inputs = merge(r.Inputs)
	for i := range r.Steps {
		prepared.Steps[i].Provisioner = fields.Copy(r.Steps[i].Provisioner)
	}
	s, end := s.checked()
	defer end()
	if err := r.Prepare(s, &prepared); err != nil {
		return nil, err
	}
	declared.Triggers = prepared.Triggers
	declared.Inputs = prepared.Inputs
	declared.ReplaceTriggeredBy = prepared.ReplaceTriggeredBy
	if names := fields.Differing(&declared, &prepared); names != nil {
		return nil, fmt.Errorf("its Prepare changed %s, and may set only Triggers, Inputs and ReplaceTriggeredBy: "+
			"set that in the resource itself, or fill in a step with Step.Prepare", names[0])
	}
	return &prepared, prepared.checkValueNames()
}

// kept returns the triggers and inputs that an existing object is to have.
func (r *Resource) kept(old *state.Record, w wanted) (triggers, inputs Values) {
	if r.IgnoreChanges == nil {
		return w.triggers, w.inputs
	}
	return r.IgnoreChanges(old.Triggers, w.triggers), r.IgnoreChanges(old.Inputs, w.inputs)
}
