package lifecycle

import (
	"cmp"
	"context"
	"errors"

	"github.com/purvey/purvey/lifecycle/state"
)

const defaultParallelism = 10

// A Graph is the resources that should exist, and the memory of those that do.
// Its methods change nothing in it.
type Graph struct {
	Resources []Resource
	Outputs   []Output

	// State is required: a [state.File], or a new [state.Memory].
	State state.Store

	// Parallelism is how many objects are worked on at once. The default is 10.
	Parallelism int

	// Secrets are masked, as credentials and secret values always are.
	Secrets Secrets

	// SecretParts, unless nil, returns the texts inside a secret value of a stored
	// object that are to be masked on their own too, such as the password in a
	// JSON object. A step may print one long after the program has dropped it.
	SecretParts func(Value) []string

	// OnEvent, unless nil, is told all that happens. See [Printer].
	OnEvent func(Event)
}

// Options vary one plan or apply. The zero value makes the state match the graph.
type Options struct {
	// Destroy destroys everything instead.
	Destroy bool

	// Replace lists the addresses of instances to replace although nothing
	// has changed. Unlike a taint, it runs their destroy steps.
	Replace []string

	// Update lists the addresses of instances, or the names of resources, to
	// update although their inputs have not changed.
	Update []string

	// Resume goes on from the step that failed, in place of replacing an object
	// that a step left tainted. That step and later ones may have been mended.
	// It is refused if the triggers or a finished step have changed.
	Resume bool

	// Approve, unless nil, is shown the plan before Apply changes anything,
	// with the state locked. Its error ends the apply.
	Approve func(*Plan) error
}

// Validate checks the resources as far as it can without the state and without
// calling their functions: names, steps, dependencies and cycles.
func (g Graph) Validate() error {
	_, err := link(g.Resources, nil)
	return g.reporter().fail("", err)
}

// Plan says what Apply would do, and changes nothing. It refuses a cycle, with
// its path, and a stored resource that had a Destroy function and is neither
// in the graph nor declared as Removed.
func (g Graph) Plan(ctx context.Context, o Options) (*Plan, error) {
	if err := g.usable(o); err != nil {
		return nil, err
	}
	records, err := load(ctx, g.State)
	if err != nil {
		return nil, err
	}
	r := g.reporter()
	course, err := g.decide(ctx, o, records, r)
	if err != nil {
		return nil, err
	}
	return describe(course, r.secrets), nil
}

// Apply locks the state, plans, and carries the plan out. A failure holds up
// what depends on it and spares the rest, and the error joins all failures.
//
// An object is durably tainted before its first step and cleared after its
// last. Cancelling ctx stops the running steps, starts nothing more and saves,
// and the error matches the context's.
func (g Graph) Apply(ctx context.Context, o Options) (report Report, err error) {
	if err := g.usable(o); err != nil {
		return report, err
	}
	err = g.locked(ctx, func(w state.Writer, records []state.Record) error {
		r := g.reporter()
		course, err := g.decide(ctx, o, records, r)
		if err != nil {
			return err
		}
		report.Plan = describe(course, r.secrets)
		if o.Approve != nil {
			err := catch(func() error { return o.Approve(report.Plan) })
			if err != nil {
				return r.fail("", err)
			}
		}
		a := newApplier(ctx, course, r, w)
		err = a.run(cmp.Or(g.Parallelism, defaultParallelism))
		report.Actions, report.Outputs = a.results, a.outputs
		return err
	})
	return report, err
}

// Destroy is Apply with [Options.Destroy].
func (g Graph) Destroy(ctx context.Context) (Report, error) {
	return g.Apply(ctx, Options{Destroy: true})
}

var errNoState = errors.New("the graph has no State: give it a state.File or a state.Memory")

func (g Graph) usable(o Options) error {
	switch {
	case g.State == nil:
		return errNoState
	case g.Parallelism < 0:
		return errors.New("parallelism cannot be negative")
	case o.Destroy && (o.Resume || len(o.Replace) > 0 || len(o.Update) > 0):
		return errors.New("a destroy cannot also replace, update or resume")
	}
	return nil
}

func (g Graph) locked(ctx context.Context, use func(state.Writer, []state.Record) error) (err error) {
	if g.State == nil {
		return errNoState
	}
	w, err := g.State.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { err = join(err, w.Close()) }()
	records, err := load(ctx, w)
	if err != nil {
		return err
	}
	return use(w, records)
}

// A loader is a store or its writer.
type loader interface {
	Load(ctx context.Context) ([]state.Record, error)
}

func load(ctx context.Context, from loader) ([]state.Record, error) {
	records, err := from.Load(ctx)
	if err != nil {
		return nil, err
	}
	return records, state.CheckUnsealed(records)
}

func (g Graph) reporter() *reporter { return newReporter(g.OnEvent, g.Secrets) }
