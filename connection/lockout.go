package connection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purvey/purvey/communicator"
)

// A stock Windows locks an account at its tenth wrong password in ten minutes.
// An SSH login can send the password twice, by two methods, so none is begun
// once eight have been refused.
const (
	lockoutWindow = 10*time.Minute + time.Second
	refusalLimit  = 8

	// domainRefusalLimit leaves room for [account.spareUsed].
	domainRefusalLimit = refusalLimit - 2
)

// An account paces the logins that send one user's password to one host, or to
// the hosts of one domain.
type account struct {
	first *Config // of its first login; a pointer, which no printing by reflection follows

	turn chan struct{} // held during a login, until one has succeeded

	limit        int // of refusals in the window
	everAccepted atomic.Bool

	mu       sync.Mutex
	accepted bool        // the latest answer to the password was not a refusal
	refusals []time.Time // one for each refused password in the window
	latest   *refusalError

	// One host may refuse a right password, as before it has joined the domain. So
	// one login to a host that has not refused it need not wait.
	refusedBy map[string]bool
	spareUsed bool
}

// accountKey is what may be printed of an account.
type accountKey struct{ address, user string }

// covers reports whether a login with the same accountKey is this account's.
// One address can be another machine by each route and driver.
func (a *account) covers(login Config) bool {
	return a.first.Password == login.Password &&
		a.first.Proxy.address() == login.Proxy.address() && a.first.ProxyCommand == login.ProxyCommand &&
		sameValue(a.first.Dialer, login.Dialer) && sameValue(a.first.Driver, login.Driver)
}

// hasDomainUser reports whether c logs in as DOMAIN\user or user@domain, or by
// Kerberos. What a name means to a [Driver] or a command is not known.
func (c Config) hasDomainUser() bool {
	if c.kind() != SSH && c.kind() != WinRM {
		return false
	}
	if strings.HasPrefix(c.User, `.\`) {
		return false
	}
	return c.Kerberos != nil || strings.ContainsAny(c.User, `\@`)
}

// refusalError is a refused password, and when the next may be sent.
type refusalError struct {
	cause   error
	retryAt time.Time
}

func (e *refusalError) Error() string {
	return e.cause.Error() + "; refused passwords are spaced out to avoid an account lockout"
}

func (e *refusalError) Unwrap() error { return e.cause }

// try calls login, unless it is too soon after a refusal: then it returns that
// refusal again. The tries that are left are spread over the time to deadline.
// A nil account just calls login.
func (a *account) try(ctx context.Context, host string, deadline time.Time, login func() error) error {
	if a == nil {
		return login()
	}
	select {
	case a.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("another login of this user has had no answer: %w", ctx.Err())
	}
	endTurn := sync.OnceFunc(func() { <-a.turn })
	defer endTurn()

	a.mu.Lock()
	accepted, latest := a.accepted, a.latest
	tooSoon := latest != nil && time.Now().Before(latest.retryAt)
	hasSpare := !a.spareUsed && !a.refusedBy[host]
	a.mu.Unlock()
	if tooSoon && !hasSpare {
		return latest
	}
	if accepted {
		endTurn()
	}
	return a.record(host, login(), tooSoon, deadline)
}

// record notes how a login ended, and returns the error to give for it.
func (a *account) record(host string, err error, wasSpare bool, deadline time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.everAccepted.Store(true)
		// The host, too, starts counting anew.
		a.accepted, a.refusals, a.latest = true, nil, nil
		return nil
	}
	count := refusedPasswords(err)
	if count == 0 {
		return err
	}
	now := time.Now()
	a.accepted = false
	a.refusedBy[host] = true
	a.spareUsed = a.spareUsed || wasSpare
	a.refusals = slices.DeleteFunc(a.refusals, func(at time.Time) bool { return now.Sub(at) >= lockoutWindow })
	a.refusals = append(a.refusals, slices.Repeat([]time.Time{now}, count)...)
	a.latest = &refusalError{err, a.nextTry(count, deadline)}
	return a.latest
}

// nextTry supposes that each further login sends count passwords.
func (a *account) nextTry(count int, deadline time.Time) time.Time {
	excess := len(a.refusals) - a.limit
	if excess >= 0 {
		return a.refusals[excess].Add(lockoutWindow)
	}
	triesLeft := (-excess + count - 1) / count
	span := min(time.Until(deadline), time.Until(a.refusals[0].Add(lockoutWindow)))
	// Half a gap is left over, for the last try to finish in.
	gap := span * 2 / time.Duration(2*triesLeft+1)
	return time.Now().Add(max(gap, time.Second))
}

func refusedPasswords(err error) int {
	if _, fromBastion := errors.AsType[*refusalError](err); fromBastion {
		return 0
	}
	var counted interface{ RefusedPasswords() int }
	switch {
	case errors.As(err, &counted):
		return counted.RefusedPasswords()
	case errors.Is(err, communicator.ErrAuth):
		return 1
	}
	return 0
}
