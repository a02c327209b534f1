package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle/internal/dag"
	"github.com/purvey/purvey/lifecycle/internal/mask"
	"github.com/purvey/purvey/lifecycle/internal/output"
)

// A Fleet runs one list of steps on many machines, and keeps nothing afterwards.
// Machines behind the same bastions share one login to each.
type Fleet struct {
	// Runners are the machines, in the order of their turns. One without a Name
	// goes by its host. The secrets of each are masked for all.
	Runners []Runner

	// Rollout, unless zero, takes them a batch at a time. Without one, every
	// machine has its turn, however many fail.
	Rollout Rollout

	// Parallelism is how many are worked on at once. The default is a whole
	// batch, or 10 without a rollout.
	Parallelism int

	// OnEvent, unless nil, is told all that happens on any machine, one event at
	// a time, after that runner's own OnEvent. See [Printer].
	OnEvent func(Event)
}

// HostResult is what became of one machine of a [Fleet].
type HostResult struct {
	Name string

	// Status is [Succeeded], [Failed], or [Skipped] for the given Reason.
	Status Status
	Reason string

	// Result is the runner's. To go on, run the fleet again with each Checkpoint
	// as that runner's Start: those that have finished take no place in a batch,
	// and those that failed go first, in batches of their own.
	Result

	// Output holds the last lines that the failed step printed, masked.
	Output string

	Err error
}

// LogValue keeps secrets from a log.
func (r HostResult) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("name", r.Name), slog.Any("status", r.Status), slog.String("reason", r.Reason),
		slog.Any("", r.Result), slog.String("output", r.Output), slog.Any("err", r.Err),
	)
}

// Run checks the steps for all machines, and then runs them on each. It always
// returns a result for each runner, in their order. The error joins all failures.
//
// Cancelling ctx stops the running steps and starts no other, and the error
// matches the context's.
func (f Fleet) Run(ctx context.Context, steps ...Step) ([]HostResult, error) {
	run := &fleetRun{Fleet: f, steps: steps, secrets: new(mask.Set), budget: budget{rollout: f.Rollout}}
	defer run.pool.Close()
	run.results = make([]HostResult, len(f.Runners))
	for i := range f.Runners {
		r := &f.Runners[i]
		run.secrets.Add(r.secrets()...)
		addSecrets(run.secrets, r.Start.Values)
		name := cmp.Or(r.Name, r.Connection.Host, fmt.Sprint("runner ", i+1))
		run.results[i] = HostResult{Name: name, Status: Skipped, Reason: "the fleet did not start", Result: Result{Checkpoint: r.Start}}
	}
	if err := run.validate(); err != nil {
		return run.results, run.secrets.Error(err)
	}
	errs := []error{run.schedule(ctx).Run(cmp.Or(f.Parallelism, f.Rollout.Batch, defaultParallelism))}
	for _, result := range run.results {
		errs = append(errs, run.secrets.Error(result.Err))
	}
	err := join(errs...)
	if run.cutOff.Load() && !errors.Is(err, ctx.Err()) {
		err = join(err, fmt.Errorf("%s: %w", fleetStopped, interruption(ctx)))
	}
	return run.results, err
}

const fleetStopped = "the fleet was stopped"

// fleetRun is one call of [Fleet.Run].
type fleetRun struct {
	Fleet
	steps   []Step
	secrets *mask.Set
	pool    connection.Pool
	budget  budget
	results []HostResult // each is written by its own task
	cutOff  atomic.Bool  // a machine was skipped because ctx had ended
	events  sync.Mutex   // held during an OnEvent
}

func (f *fleetRun) validate() error {
	if f.Parallelism < 0 {
		return errors.New("parallelism cannot be negative")
	}
	if err := f.Rollout.validate(); err != nil {
		return err
	}
	for i := range f.Runners {
		if err := f.Runners[i].validate(f.steps); err != nil {
			return at(f.results[i].Name, err)
		}
	}
	return nil
}

func (f *fleetRun) schedule(ctx context.Context) *dag.Tasks {
	var due []int
	for i := range f.Runners {
		if f.Runners[i].Start.Done < len(f.steps) {
			due = append(due, i)
		} else {
			f.results[i].Status, f.results[i].Reason = Succeeded, ""
		}
	}
	tasks := new(dag.Tasks)
	var previous *dag.Task
	for _, batch := range f.batches(due) {
		end := tasks.Add(func(string) string { return f.budget.haltReason() })
		for _, i := range batch {
			t := tasks.Add(func(hold string) string {
				f.runHost(ctx, i, hold)
				return ""
			})
			t.After(previous)
			end.After(t)
		}
		previous = end
	}
	return tasks
}

// batches puts the machines that an earlier run left half done first, and apart
// from those that still serve.
func (f *fleetRun) batches(due []int) [][]int {
	if f.Rollout.Batch == 0 {
		return [][]int{due}
	}
	var begun, untouched []int
	for _, i := range due {
		if f.Runners[i].Start.Work != "" {
			begun = append(begun, i)
		} else {
			untouched = append(untouched, i)
		}
	}
	batches := slices.Collect(slices.Chunk(begun, f.Rollout.Batch))
	return slices.AppendSeq(batches, slices.Chunk(untouched, f.Rollout.Batch))
}

func (f *fleetRun) runHost(ctx context.Context, index int, hold string) {
	result := &f.results[index]
	result.Reason = hold
	if ctx.Err() != nil {
		result.Reason = fleetStopped
		f.cutOff.Store(true)
	}
	if result.Reason != "" {
		return
	}
	runner := f.Runners[index]
	runner.Name = result.Name
	printed := new(output.Tail)
	reporter := &reporter{secrets: f.secrets, onEvent: func(e Event) {
		switch e := e.(type) {
		case StepStarted:
			printed = new(output.Tail)
		case Line:
			keepLine(printed, e)
		}
		f.forward(e, runner.OnEvent)
	}}
	// A runner's error has its name already. One that ends its goroutine has none.
	var err error
	exited := isolate(func() error {
		result.Result, err = runner.run(ctx, f.steps, reporter, &f.pool)
		return nil
	})
	result.Err = cmp.Or(err, reporter.fail(runner.Name, exited))
	result.Status = Succeeded
	if result.Err != nil {
		result.Status = Failed
		result.Output = printed.String()
		f.budget.failures.Add(1)
	}
}

func keepLine(w io.Writer, line Line) {
	_, _ = io.WriteString(w, line.Text)
	if !line.Partial {
		_, _ = io.WriteString(w, "\n")
	}
}

func (f *fleetRun) forward(e Event, runners func(Event)) {
	f.events.Lock()
	defer f.events.Unlock()
	if runners != nil {
		runners(e)
	}
	if f.OnEvent != nil {
		f.OnEvent(e)
	}
}
