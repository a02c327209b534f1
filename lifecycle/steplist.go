package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/purvey/purvey/lifecycle/state"
)

// A selection picks the steps of a list that are to run.
type selection struct {
	when When
	from int // the steps before this index are behind

	// alsoUpdate adds all update steps, for a resume with new inputs: the
	// steps that are behind have worked with the old ones.
	alsoUpdate bool
}

// includes reports whether step belongs to the pass, behind or not.
func (s selection) includes(step *Step) bool {
	return step.When.overlaps(s.when) || s.updates(step)
}

func (s selection) runs(index int, step *Step) bool {
	return step.When.overlaps(s.when) && index >= s.from || s.updates(step)
}

func (s selection) updates(step *Step) bool { return s.alsoUpdate && step.When.overlaps(OnUpdate) }

// A stepList is one pass over a list of steps.
type stepList struct {
	*reporter
	steps     []Step
	selection selection
	skip      string // why steps not marked Always are skipped, if they are
	logins    logins

	// newObject means that the list creates an object. Its predecessor may have
	// left the same files and stopped the service, so an OnCreateOrUpdate step
	// runs whatever its IfChanged says.
	newObject bool

	// checkStep, unless nil, judges a step that Prepare has filled in.
	checkStep func(*Step) error

	// takeSettings, unless nil, is given those of each create step that has had its turn.
	takeSettings func(number int, settings Values)

	// save, unless nil, stores how far the list has come. Only if wait is set
	// must that survive a crash when it returns.
	save func(wait bool) error

	// work is the [communicator.Attempt.Work] of its steps. If abandoned is set,
	// an earlier list of the same work may have left commands running.
	work      string
	abandoned bool

	scope   Scope
	pending state.Pending

	// The rest is set by run.
	followers followers
	stop      context.CancelCauseFunc
	done      int
	captured  Values
	results   []StepResult
	cleared   map[string]bool // the places where abandoned commands have been stopped

	// settled are the steps that have succeeded, and whose guard no later step
	// has begun under.
	settled []guardedStep
}

func (l *stepList) run(ctx context.Context) error {
	ctx, l.stop = context.WithCancelCause(ctx)
	defer l.stop(nil)
	l.logins.secrets, l.logins.report = l.secrets, l.report
	defer l.logins.close()

	l.scope.steps = l.steps
	l.done = l.selection.from
	l.cleared = map[string]bool{}
	l.followers = followersIn(l.steps, l.selection)
	l.pending = l.followers.adopt(l.pending)
	addSecrets(l.secrets, l.scope.Self)
	for i := range l.steps {
		l.secrets.Add(l.steps[i].Connection.Secrets()...)
	}
	for i := range l.steps {
		if !l.selection.runs(i, &l.steps[i]) {
			continue
		}
		if err := l.runStep(ctx, i); err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); errors.Is(err, ErrPanic) {
		return err
	}
	// The step that once began may have moved up the list since.
	for _, g := range l.settled {
		l.pending = withoutBegun(l.pending, g, math.MaxInt)
	}
	l.done = len(l.steps)
	return nil
}

// runStep returns an error if the list is to stop.
func (l *stepList) runStep(ctx context.Context, index int) error {
	step, number := &l.steps[index], index+1
	if err := interruption(ctx); err != nil {
		return &StepError{Number: number, Name: step.name(), Err: fmt.Errorf("not started: %w", err)}
	}
	result := StepResult{Number: number, Name: step.name(), Status: Skipped, Reason: l.skipReason(index)}
	t := &turn{list: l, index: index, step: *step}
	if result.Reason == "" {
		result = t.take(ctx)
	}
	l.results = append(l.results, result)
	l.report(StepFinished{Origin{l.scope.Address, number, result.Name}, result})
	if result.Status == Failed {
		return &StepError{Number: number, Name: result.Name, Err: result.Err}
	}
	if result.Attempts > 0 {
		if err := l.passOnSettings(index); err != nil {
			return &StepError{Number: number, Name: result.Name, Err: err}
		}
	}
	l.done = max(l.done, number)
	if l.inDoubt(index) {
		l.pending.Doubted = 0
	}
	// A guarded or owed step whose success is lost in a crash runs again.
	wait := t.begun && (t.step.guarded() || len(step.IfChanged) > 0)
	if err := l.saveProgress(wait); err != nil {
		return fmt.Errorf("after step %d: %w", number, err)
	}
	return nil
}

func (l *stepList) passOnSettings(index int) error {
	step := &l.steps[index]
	if l.takeSettings == nil || step.Settings == nil || !step.When.overlaps(OnCreate) {
		return nil
	}
	settings, err := step.callSettings(l.scope)
	if err == nil {
		l.takeSettings(index+1, settings)
	}
	return err
}

// inDoubt reports whether the step at index is the one that
// [state.Pending.Doubted] stands for.
func (l *stepList) inDoubt(index int) bool {
	creates := l.newObject && l.steps[index].When.overlaps(OnCreate)
	return creates && l.pending.Doubted > 0 && index+1 >= l.pending.Doubted
}

func (l *stepList) skipReason(index int) string {
	step := &l.steps[index]
	switch {
	case l.skip != "" && !step.Always:
		return l.skip
	case l.newObject && step.When == OnCreateOrUpdate && index >= l.selection.from:
		return ""
	case len(step.IfChanged) > 0 && !l.followers.owed(l.pending, index):
		return strings.Join(step.IfChanged, " and ") + " changed nothing"
	}
	return ""
}

func (l *stepList) saveProgress(wait bool) error {
	if l.save == nil {
		return nil
	}
	return catch(func() error { return l.save(wait) })
}

func (l *stepList) checkpoint() Checkpoint {
	c := Checkpoint{Done: l.done, Values: l.scope.Self}
	if !l.pending.IsZero() {
		c.Pending = l.pending
	}
	if l.done < len(l.steps) {
		c.Work = l.work
	}
	return c
}

func (l *stepList) capture(name string, v Value) {
	l.captured = merge(l.captured, Values{name: v})
	l.scope.Self = merge(l.scope.Self, Values{name: v})
	l.logins.selfChanged()
}

// report delivers an event. It may be called from a driver's goroutine, so a
// panic in the receiver stops the list from here.
func (l *stepList) report(e Event) { l.stopOn(l.emit(e)) }

func (l *stepList) stopOn(err error) {
	if err != nil {
		l.stop(err)
	}
}
