package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/lifecycle/internal/output"
)

// A turn is one step's part in a list: its guard and all its attempts.
type turn struct {
	list  *stepList
	index int
	step  Step // as prepared

	origin Origin
	target target
	result StepResult

	begun      bool                // its guard has let it run, and that is saved
	owedBefore map[string][]string // what was owed until then
	mustStop   bool                // the fault is the program's, so Continue does not apply
}

func (t *turn) take(ctx context.Context) StepResult {
	l := t.list
	began := time.Now()
	// A provisioner that Prepare makes may read the scope while it runs.
	scope, end := l.scope.checked()
	defer end()
	err := catch(func() error { return t.prepare(scope) })
	t.origin = Origin{l.scope.Address, t.index + 1, t.step.name()}
	t.result = StepResult{Number: t.origin.Step, Name: t.origin.StepName}
	l.logins.origin.Store(&t.origin)
	l.report(StepStarted{t.origin})

	if err == nil {
		err = t.attempts(ctx)
	}
	if err == nil {
		t.settle()
	}
	err = withInterruption(ctx, err)
	switch {
	case err == nil && t.result.Reason != "":
		t.result.Status = Skipped
	case err == nil:
		t.result.Status = Succeeded
	case t.step.OnFailure == Continue && !t.mustStop && ctx.Err() == nil && !errors.Is(err, ErrPanic):
		t.result.Status = Continued
	default:
		t.result.Status = Failed
	}
	t.result.Duration = time.Since(began)
	t.result.Reason = l.secrets.String(t.result.Reason)
	t.result.Err = l.secrets.Error(err)
	return t.result
}

// prepare fills in the step and finds its target. Nothing is dialled yet.
func (t *turn) prepare(scope Scope) (err error) {
	l := t.list
	if t.step.Prepare != nil {
		t.step, err = t.step.prepared(scope)
		if err == nil && l.checkStep != nil {
			err = l.checkStep(&t.step)
		}
		if err != nil {
			t.mustStop = true
			return err
		}
		if err := t.step.validate(); err != nil {
			return err
		}
	}
	t.target, err = l.logins.targetOf(&t.step, scope)
	return err
}

func (t *turn) attempts(ctx context.Context) error {
	for {
		t.result.Attempts++
		err := within(t.attemptContext(ctx), t.step.Timeout, t.attempt)
		if err == nil || t.result.Attempts > t.step.Retries || ctx.Err() != nil || t.mustStop || hopeless(err) {
			return err
		}
		t.list.report(Retry{t.origin, t.result.Attempts, t.list.secrets.Error(err)})
		select {
		case <-time.After(t.step.RetryDelay):
		case <-ctx.Done():
			return err
		}
	}
}

// attemptContext has the host stop what earlier attempts may have left running.
// That costs round trips, so it is asked for only where there may be some.
func (t *turn) attemptContext(ctx context.Context) context.Context {
	l := t.list
	attempt := communicator.Attempt{Work: l.work}
	if t.result.Attempts > 1 || l.abandoned && !l.cleared[t.target.place] {
		attempt.Ends = []string{l.work}
	}
	return communicator.WithAttempt(ctx, attempt)
}

func hopeless(err error) bool {
	_, wrongHost := errors.AsType[*communicator.HostKeyError](err)
	return wrongHost || errors.Is(err, communicator.ErrConfig) || errors.Is(err, ErrPanic) || errors.Is(err, output.ErrCaptureLimit)
}

func (t *turn) attempt(ctx context.Context) (err error) {
	if t.step.guarded() && !hasBegun(t.list.pending, t.guardedStep()) {
		t.result.Reason, err = askGuard(ctx, &t.step, t.target.communicator)
		if err != nil {
			return err
		}
		if t.result.Reason != "" {
			return t.checkSkip()
		}
	}
	// Logging in first checks the old host key. It also keeps a host that is
	// out of reach from counting as changed.
	if t.step.NewHostKey && !t.step.local() || t.watched() && t.step.remote() {
		if err := t.target.connect(ctx); err != nil {
			return err
		}
	}
	if !t.begun {
		if err := t.begin(); err != nil {
			t.mustStop = true
			return fmt.Errorf("not started, since that could not be recorded: %w", err)
		}
	}
	if t.step.NewHostKey {
		return t.list.logins.renewingHostKey(t.target, func() error { return t.provision(ctx) })
	}
	return t.provision(ctx)
}

// checkSkip refuses to skip a step that may have begun without a record. To run
// it would be no safer: it may never have begun, and its guard may be right.
func (t *turn) checkSkip() error {
	if !t.list.inDoubt(t.index) {
		return nil
	}
	reason := t.result.Reason
	t.result.Reason = ""
	t.mustStop = true
	return fmt.Errorf("%s, but an older purvey stopped at this step and may have left it half done: "+
		"remove what it left, or taint %s to have its guard trusted", reason, t.list.scope.Address)
}

func (t *turn) guardedStep() guardedStep {
	return guardedStep{
		number: t.origin.Step,
		guard:  fmt.Sprintf("%q %q %s", t.step.Creates, t.step.Unless, t.target.place),
		dir:    t.step.guardCmd().Dir,
	}
}

// declaredName is what IfChanged goes by, whatever Prepare has set.
func (t *turn) declaredName() string { return t.list.steps[t.index].key() }

func (t *turn) watched() bool { return t.list.followers.watch(t.declaredName()) }

// begin saves, before the step can do anything, what a kill must not lose: that
// its guard is not to be trusted, and that it may have changed something.
func (t *turn) begin() error {
	l := t.list
	before := l.pending
	if t.step.guarded() {
		g := t.guardedStep()
		l.pending = withBegun(l.pending, g)
		l.settled = slices.DeleteFunc(l.settled, func(earlier guardedStep) bool { return earlier.guard == g.guard })
	}
	if t.watched() {
		l.pending = l.followers.withChange(l.pending, t.declaredName())
	}
	if t.step.guarded() || t.watched() {
		if err := l.saveProgress(true); err != nil {
			l.pending = before
			return err
		}
	}
	t.begun = true
	t.owedBefore = before.Owed
	return nil
}

// settle takes back what begin saved as far as a success allows.
func (t *turn) settle() {
	l := t.list
	if t.begun && t.step.guarded() {
		g := t.guardedStep()
		l.pending = withoutBegun(l.pending, g, g.number)
		l.settled = append(l.settled, g)
	}
	if t.begun && !t.result.Changed {
		l.pending.Owed = t.owedBefore
	}
	l.pending = l.followers.answered(l.pending, t.index)
	if t.step.remote() {
		l.cleared[t.target.place] = true
	}
}

// within calls a caller's function under a time limit, unless that is zero. It
// does not call it if ctx has ended.
func within(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	if err := interruption(ctx); err != nil {
		return err
	}
	if limit == 0 {
		return isolate(func() error { return f(ctx) })
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := isolate(func() error { return f(limited) })
	if err == nil || limited.Err() == nil || ctx.Err() != nil {
		return err
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return fmt.Errorf("timed out after %v: %w", limit, err)
}
