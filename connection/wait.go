package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/purvey/purvey/communicator"
)

// These keep one attempt that gets no answer from using up the wait. The longer
// is for a login in which a person may be typing, and is what sshd allows.
const (
	attemptLimit         = 30 * time.Second
	promptedAttemptLimit = 2 * time.Minute
)

// failure is the latest failed attempt, whichever caller made it.
type failure struct {
	cause   error
	at      time.Time
	attempt int
}

// wait is one wait for the host.
type wait struct {
	*Conn
	began    time.Time
	deadline time.Time
	attempts int
	refusal  error // the latest that matched ErrAuth
	backoff  *backoff.ExponentialBackOff
}

func (c *Conn) newWait() *wait {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 200 * time.Millisecond
	pauses.MaxInterval = 4 * time.Second
	now := time.Now()
	return &wait{Conn: c, began: now, deadline: now.Add(c.cfg.Timeout), backoff: pauses}
}

func (w *wait) expired() bool { return !time.Now().Before(w.deadline) }

// login makes attempts until one succeeds, one fails for good or time is up.
func (w *wait) login(ctx context.Context) (communicator.Communicator, error) {
	// A caller that queued behind another's wait has that one's answer to go on.
	var known failure
	if w.lastFailure.at.After(w.began) {
		known = w.lastFailure
	}
	for known.cause == nil || !w.expired() {
		w.attempts++
		host, err := w.attempt(ctx)
		if err != nil && ctx.Err() != nil {
			break
		}
		w.report(ctx, err)
		if err == nil || isFinal(err) {
			w.lastFailure = failure{}
			return host, err
		}
		// An attempt that the deadline cut short says less than the one before.
		if known.cause == nil || !w.expired() {
			known = failure{w.withRefusal(err), time.Now(), max(w.attempts, known.attempt+1)}
			w.lastFailure = known
		}
		if !w.pause(ctx, err) {
			break
		}
	}
	w.attempts = max(w.attempts, known.attempt)
	return nil, w.giveUp(ctx, known.cause)
}

// isFinal reports whether waiting cannot mend err.
func isFinal(err error) bool {
	_, untrusted := errors.AsType[*communicator.HostKeyError](err)
	return untrusted || errors.Is(err, communicator.ErrConfig)
}

// withRefusal keeps a refusal in sight: OpenSSH 9.8 and fail2ban answer repeated
// ones by dropping connections, which is then all that err would say.
func (w *wait) withRefusal(err error) error {
	switch {
	case errors.Is(err, communicator.ErrAuth):
		w.refusal = err
	case w.refusal != nil:
		return fmt.Errorf("%w; before that, %w", err, w.refusal)
	}
	return err
}

func (w *wait) attempt(ctx context.Context) (communicator.Communicator, error) {
	limit := attemptLimit
	if w.cfg.Prompt != nil || slices.ContainsFunc(w.cfg.Bastions, func(hop Config) bool { return hop.Prompt != nil }) {
		limit = promptedAttemptLimit
	}
	ctx, cancel := context.WithTimeout(ctx, min(limit, time.Until(w.deadline)))
	defer cancel()

	account, err := w.account(ctx)
	if err != nil {
		return nil, err
	}
	var host communicator.Communicator
	err = account.try(ctx, w.cfg.label(), w.deadline, func() (err error) {
		host, err = w.cfg.login(ctx, w.deadline)
		return err
	})
	if err != nil {
		return nil, err
	}
	return host, nil
}

// account returns the one that paces the next login. A domain counts refusals
// on all its hosts together, so they share an account until one has accepted
// the password. A refusal after that is the host's own affair.
func (w *wait) account(ctx context.Context) (*account, error) {
	shared := w.cfg.Pool.domainAccount(*w.cfg)
	if shared == nil || shared.everAccepted.Load() {
		return w.cfg.Pool.account(*w.cfg), nil
	}
	// A host that gives no answer must not keep the others from their turn.
	probe, err := w.cfg.route(w.deadline).DialContext(ctx, "tcp", w.cfg.address())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.cfg.label(), err)
	}
	_ = probe.Close()
	return shared, nil
}

func (w *wait) report(ctx context.Context, err error) {
	w.cfg.Logger.DebugContext(ctx, "login attempt", "address", w.cfg.address(), "attempt", w.attempts, "error", err)
	if w.cfg.OnAttempt != nil {
		w.cfg.OnAttempt(Attempt{Address: cmp.Or(w.cfg.address(), w.cfg.label()), Number: w.attempts, Err: err})
	}
}

// pause waits after an attempt that failed with err, and reports whether there
// is time for another.
func (w *wait) pause(ctx context.Context, err error) bool {
	length := w.backoff.NextBackOff()
	if refusal, ok := errors.AsType[*refusalError](err); ok {
		length = time.Until(refusal.retryAt)
	}
	select {
	case <-time.After(min(length, time.Until(w.deadline))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil && !w.expired()
}

func (w *wait) giveUp(ctx context.Context, cause error) error {
	switch {
	case ctx.Err() == nil:
		return &notReadyError{w.cfg.label(), w.cfg.Timeout, w.attempts, cause}
	case cause == nil:
		return fmt.Errorf("%s: %w", w.cfg.label(), ctx.Err())
	}
	return fmt.Errorf("%w while waiting for the host: %s", ctx.Err(), cause.Error())
}

// notReadyError gives the last real cause of a wait that timed out.
type notReadyError struct {
	label    string
	timeout  time.Duration
	attempts int
	cause    error
}

func (e *notReadyError) Error() string {
	count := fmt.Sprintf("%d attempts", e.attempts)
	if e.attempts == 1 {
		count = "1 attempt"
	}
	cause := strings.TrimPrefix(e.cause.Error(), e.label+": ")
	return fmt.Sprintf("%s: not ready after %v (%s): %s", e.label, e.timeout, count, cause)
}

// Unwrap adds that the call never began, whatever the cause says of a link.
func (e *notReadyError) Unwrap() []error { return []error{e.cause, communicator.ErrNotStarted} }
