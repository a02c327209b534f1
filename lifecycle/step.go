package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/internal/fields"
	"github.com/purvey/purvey/lifecycle/internal/output"
	"github.com/purvey/purvey/provisioner"
)

// MaxCapture is the most output that a step can capture, in bytes.
const MaxCapture = output.MaxCapture

// When is the moment at which a step runs.
type When int

// A step runs after its object is created, before it is destroyed, or when it
// is updated: because its inputs have changed, or by [Options.Update].
const (
	OnCreate When = iota
	OnDestroy
	OnUpdate
	OnCreateOrUpdate
)

var whenNames = []string{OnCreate: "create", OnDestroy: "destroy", OnUpdate: "update", OnCreateOrUpdate: "create or update"}

func (w When) valid() bool { return w >= 0 && int(w) < len(whenNames) }

// overlaps reports whether there is a moment that both w and other name.
func (w When) overlaps(other When) bool {
	if w == OnDestroy || other == OnDestroy {
		return w == other
	}
	return w == other || w == OnCreateOrUpdate || other == OnCreateOrUpdate
}

func (w When) String() string {
	if !w.valid() {
		return fmt.Sprintf("When(%d)", int(w))
	}
	return whenNames[w]
}

// MarshalText gives "create", "destroy", "update" or "create or update".
func (w When) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reverses [When.MarshalText].
func (w *When) UnmarshalText(text []byte) error {
	i := slices.Index(whenNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is none of %q", text, whenNames)
	}
	*w = When(i)
	return nil
}

// OnFailure is what a failed step does to the rest.
type OnFailure int

const (
	// Fail stops the list. At create it taints the object. At update and at
	// destroy it keeps the object, so that the next apply tries again.
	Fail OnFailure = iota

	// Continue goes on, and leaves the failure in the result. A cancellation or
	// a panic stops the list even so.
	Continue
)

// Step is a provisioner and the rules for running it. Only Provisioner is
// required.
type Step struct {
	Provisioner provisioner.Provisioner

	// Name stands for the step in output. The default is the provisioner's
	// kind, such as "remote-exec", or else "func". A step is "unnamed" for as long
	// as it has no provisioner, as in a plan when Prepare is to set that.
	Name string

	When      When
	OnFailure OnFailure

	// Always runs a destroy step even where it would be skipped: on a tainted
	// resource, and on one that CreateBeforeDestroy has replaced.
	Always bool

	// IfChanged, unless empty, runs the step only if an earlier step with one of
	// these names has changed something: see [StepResult.Changed]. From then on
	// the step is owed until it has succeeded, across failures and kills.
	//
	// All is new to a new object: when a [Resource] creates one, it runs an
	// OnCreateOrUpdate step in any case.
	IfChanged []string

	// Connection overrides the resource's or runner's, field by field, for
	// this step. Steps with equal settings share one login.
	Connection connection.Config

	// NewLogin logs in anew before this step. A change to accounts, groups or
	// start-up files needs no such request.
	NewLogin bool

	// NewHostKey says that the step gives the host a new SSH key. The old key is
	// checked before the step, and forgotten once the step has succeeded or has
	// lost its link. It has no effect on a key that is pinned or in known_hosts.
	NewHostKey bool

	// Timeout limits each attempt, with any wait for the host. The error then
	// matches [context.DeadlineExceeded]. Zero means no limit.
	Timeout time.Duration

	// Retries is how many more attempts may follow a failure, RetryDelay
	// apart. An attempt starts from the beginning, even if the last one lost
	// its link midway. Bad settings and a wrong host key are not retried.
	Retries    int
	RetryDelay time.Duration

	// Creates skips the step if this path exists, and Unless skips it if this
	// command succeeds. Both look where the step runs: on its machine, and with
	// the directory, environment and user of a [provisioner.Guarder]. Once the
	// step has begun they are not asked again until it has succeeded, since they
	// would find the remains of the failed attempt.
	Creates, Unless string

	// Capture names a value of [Scope.Self] that receives the step's standard
	// output, less trailing line ends, if the step succeeds. More than
	// [MaxCapture] fails the step. A value that holds a secret is secret.
	// In a [Resource], the name cannot be "id", a trigger's or an input's.
	Capture string

	// Secret says that standard output is a secret: it is in no event or
	// error, and what is captured from it is masked from then on. Standard
	// error is still reported, unless a terminal merges the two.
	Secret bool

	// HideOutput keeps both streams out of every event, result and error.
	// Capture still works.
	HideOutput bool

	// Prepare, unless nil, fills in what is known only when the step's turn
	// comes. It is given a copy of the step, and may set any field but When,
	// Always, IfChanged, Revision and Settings. Its error stops the list, even
	// under Continue.
	Prepare func(s Scope, step *Step) error

	// Revision stands for what cannot be compared from one run to the next:
	// the code of Prepare or of a [provisioner.Func]. A resource is not resumed
	// once that of a finished step has changed.
	Revision string

	// Settings, unless nil, returns the values from which Prepare makes the step.
	// A resource is not resumed once one of a finished step's has changed, unless
	// it is a secret or the step runs again as an update step. It is called after
	// a create step, and for a resume in both the plan and the apply.
	Settings func(Scope) Values
}

// name is what the step is shown as.
func (s *Step) name() string {
	if s.Name == "" && s.Provisioner == nil {
		return "unnamed"
	}
	return s.key()
}

// key is what IfChanged and the state know the step by.
func (s *Step) key() string {
	if s.Name != "" {
		return s.Name
	}
	if d, ok := s.Provisioner.(provisioner.Describer); ok {
		return d.Kind()
	}
	return "func"
}

// A step is remote if it surely needs a connection, and local if it surely
// needs none. One whose provisioner cannot say is neither.
func (s *Step) remote() bool {
	d, ok := s.Provisioner.(provisioner.Describer)
	return ok && d.Remote()
}

func (s *Step) local() bool {
	d, ok := s.Provisioner.(provisioner.Describer)
	return ok && !d.Remote()
}

func (s *Step) guarded() bool { return s.Creates != "" || s.Unless != "" }

// Validate reports settings that cannot work, for a tool that checks its
// configuration before there is a machine. A run checks its steps by itself.
func (s Step) Validate() error { return catch(s.validate) }

// validate reports what cannot work in the step as it stands.
func (s *Step) validate() error {
	switch {
	case !s.When.valid():
		return errors.New("its When is none of OnCreate, OnUpdate, OnCreateOrUpdate and OnDestroy")
	case s.OnFailure != Fail && s.OnFailure != Continue:
		return errors.New("its OnFailure is neither Fail nor Continue")
	case s.Timeout < 0, s.Retries < 0, s.RetryDelay < 0:
		return errors.New("a timeout, number of retries or retry delay cannot be negative")
	case s.Always && s.When != OnDestroy:
		return errors.New("only a destroy step can be marked to run always")
	case s.Prepare != nil:
		return nil
	case s.Provisioner == nil:
		return errors.New("it has no provisioner")
	}
	if d, ok := s.Provisioner.(provisioner.Describer); ok {
		return d.Validate()
	}
	return nil
}

// checkCapture refuses a name that an object has for something else.
func (s *Step) checkCapture(triggers, inputs Values) error {
	if s.Capture != "" && reservedName(s.Capture, triggers, inputs) {
		return fmt.Errorf("%q cannot be captured: the resource has a value of that name", s.Capture)
	}
	return nil
}

func reservedName(name string, triggers, inputs Values) bool {
	_, isTrigger := triggers[name]
	_, isInput := inputs[name]
	return isTrigger || isInput || name == idValue
}

// clone returns a step that a Prepare function can edit without reaching s.
func (s *Step) clone() Step {
	clone := fields.Copy(*s)
	clone.Provisioner = fields.Copy(s.Provisioner)
	return clone
}

// prepared returns the step as its Prepare function fills it in.
func (s *Step) prepared(scope Scope) (Step, error) {
	step := s.clone()
	step.Prepare = nil
	if err := s.Prepare(scope, &step); err != nil {
		return step, err
	}
	for _, name := range fields.Differing(s, &step) {
		if slices.Contains([]string{"When", "Always", "IfChanged", "Revision", "Settings"}, name) {
			return step, fmt.Errorf("its Prepare changed %s, which must be known beforehand: set it in the step itself", name)
		}
	}
	if step.Prepare != nil {
		return step, errors.New("its Prepare set another Prepare, which would never be called")
	}
	return step, nil
}

// validateSteps finds before the first step what would stop a later one.
func validateSteps(steps []Step, connected bool) error {
	for i := range steps {
		step := &steps[i]
		err := step.Validate()
		if err == nil && step.remote() && !connected && step.Prepare == nil && !step.Connection.HasTarget() {
			err = provisioner.ErrNoConnection
		}
		if err != nil {
			return &StepError{Number: i + 1, Name: step.name(), Err: err}
		}
	}
	return validateIfChanged(steps)
}

func validateIfChanged(steps []Step) error {
	named := map[string][]int{}
	for i := range steps {
		name := steps[i].key()
		named[name] = append(named[name], i)
	}
	for i := range steps {
		step := &steps[i]
		for _, name := range step.IfChanged {
			watched := slices.DeleteFunc(slices.Clone(named[name]), func(j int) bool { return !steps[j].When.overlaps(step.When) })
			var err error
			switch {
			case len(watched) == 0:
				err = fmt.Errorf("IfChanged names %q, and no %s step has that name", name, step.When)
			case watched[len(watched)-1] >= i:
				err = fmt.Errorf("IfChanged names %q, and step %d of that name does not come before it", name, watched[len(watched)-1]+1)
			default:
				continue
			}
			return &StepError{Number: i + 1, Name: step.name(), Err: err}
		}
	}
	return nil
}
