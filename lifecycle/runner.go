package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/state"
)

// A Runner runs a list of steps on one machine, and keeps nothing afterwards.
// The zero value runs local steps in silence.
type Runner struct {
	// Name stands for the machine in events and errors.
	Name string

	// Connection says how to reach the machine. Run logs in when a step first
	// needs it, and logs out at the end. An unknown host is refused unless
	// Connection.Remember is set.
	Connection connection.Config

	// Communicator is used instead, if it is set, by every step whose own
	// Connection names no host. Run leaves it open.
	Communicator communicator.Communicator

	// When picks the steps to run: OnCreate, OnUpdate or OnDestroy. The others
	// are passed over.
	When When

	// Start is where to begin, and with what values in [Scope.Self]: a
	// checkpoint of an earlier run of the same list. The zero value is the
	// beginning.
	Start Checkpoint

	// Secrets are masked, as the connection's credentials always are.
	Secrets Secrets

	// OnEvent, unless nil, is told all that happens. See [Printer].
	OnEvent func(Event)

	// OnCheckpoint, unless nil, is called at the start of a run that has no Work
	// yet, after each step that lets the list go on, and just before a step that
	// has a guard or that IfChanged names. The run waits for it, and an error
	// stops the run.
	OnCheckpoint func(Checkpoint) error
}

// Secrets are texts to mask. Printing them shows only how many there are.
type Secrets []string

// Format prints their number, whatever the verb.
func (s Secrets) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "(%d secrets)", len(s)) }

// LogValue is what Format prints.
func (s Secrets) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(s)) }

// Checkpoint is how far a list of steps has come. It marshals to JSON, with
// any secret values in the clear.
type Checkpoint struct {
	// Done counts the steps, from the top of the list, that are behind.
	Done int `json:"done"`

	// Values are those it started with, and those captured since.
	Values Values `json:"values,omitempty"`

	// Pending holds the guarded steps that have begun, and the IfChanged steps
	// that are owed. Carry it over also to a run that starts from the top.
	Pending state.Pending `json:"pending,omitzero"`

	// Work names the run on its machine. A run that starts with it first stops
	// the commands that a kill or a lost link has left running there.
	Work string `json:"work,omitempty"`
}

// LogValue keeps secrets from a log.
func (c Checkpoint) LogValue() slog.Value {
	return slog.GroupValue(slog.Int("done", c.Done), slog.Any("values", c.Values))
}

// Result is what a run did, as far as it came.
type Result struct {
	// Checkpoint is the last one reached. As [Runner.Start], it resumes from
	// the step that failed.
	Checkpoint

	// Steps lists those whose turn came.
	Steps []StepResult
}

// LogValue keeps secrets from a log.
func (r Result) LogValue() slog.Value {
	return slog.GroupValue(slog.Any("", r.Checkpoint), slog.Any("steps", r.Steps))
}

// Run checks all the steps, and then runs them in order until one fails. The
// error then wraps a [*StepError].
//
// Cancelling ctx stops the running step and starts no other, and the error
// matches the context's.
func (r Runner) Run(ctx context.Context, steps ...Step) (Result, error) {
	var pool connection.Pool
	defer pool.Close()
	reporter := newReporter(r.OnEvent, r.secrets())
	if err := r.validate(steps); err != nil {
		return Result{Checkpoint: r.Start}, reporter.fail(r.Name, err)
	}
	return r.run(ctx, steps, reporter, &pool)
}

func (r *Runner) secrets() []string { return slices.Concat(r.Secrets, r.Connection.Secrets()) }

func (r *Runner) validate(steps []Step) error {
	if !r.When.valid() || r.When == OnCreateOrUpdate {
		return errors.New("the runner's When is none of OnCreate, OnUpdate and OnDestroy")
	}
	if r.Start.Done < 0 || r.Start.Done > len(steps) {
		return fmt.Errorf("cannot start after step %d of %d", r.Start.Done, len(steps))
	}
	return validateSteps(steps, r.Communicator != nil || r.Connection.HasTarget())
}

func (r *Runner) run(ctx context.Context, steps []Step, reporter *reporter, pool *connection.Pool) (Result, error) {
	list := &stepList{
		reporter:  reporter,
		steps:     steps,
		selection: selection{when: r.When, from: r.Start.Done},
		scope:     Scope{Address: r.Name, Self: r.Start.Values, secrets: reporter.secrets},
		pending:   r.Start.Pending,
		work:      cmp.Or(r.Start.Work, rand.Text()),
		abandoned: r.Start.Work != "",
		logins: logins{
			settings: func(Scope) connection.Config { return r.Connection },
			given:    r.Communicator,
			pool:     pool,
		},
	}
	if r.OnCheckpoint != nil {
		list.save = func(bool) error { return r.OnCheckpoint(list.checkpoint()) }
	}
	// After a kill in the first step, only Work can find what that left running.
	if r.Start.Work == "" {
		if err := list.saveProgress(true); err != nil {
			return Result{Checkpoint: r.Start}, reporter.fail(r.Name, err)
		}
	}
	err := list.run(ctx)
	return Result{list.checkpoint(), list.results}, reporter.fail(r.Name, err)
}
