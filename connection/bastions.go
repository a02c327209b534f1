package connection

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/bastion"
	"github.com/purvey/purvey/communicator/ssh"
	"github.com/purvey/purvey/internal/lease"
)

// chain is a route that is logged in.
type chain struct {
	*bastion.Chain
	// store is the memory of the target that logged in, and remembered holds
	// the keys of the hops that only it vouches for.
	store      HostKeyStore
	remembered HostKeys
}

// bastionDialer is one target's use of a shared route.
type bastionDialer struct {
	route    *sharedRoute
	target   Config
	deadline time.Time // of the wait that it was made for
}

func (c Config) bastions(deadline time.Time) bastionDialer {
	return bastionDialer{c.Pool.route(c), c, deadline}
}

func (d bastionDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	for retried := false; ; retried = true {
		hops, err := d.acquire(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := hops.Conn.DialContext(ctx, network, address)
		if err == nil {
			return &tunnel{conn, sync.OnceFunc(func() { hops.Release(false) })}, nil
		}
		broken := errors.Is(err, communicator.ErrDisconnected)
		hops.Release(broken)
		if !broken || retried {
			return nil, d.explain(err, address)
		}
	}
}

// explain keeps a bastion from being blamed for a host that is down.
func (d bastionDialer) explain(err error, address string) error {
	last := d.target.Bastions[len(d.target.Bastions)-1].address()
	rejection, rejected := errors.AsType[*gossh.OpenChannelError](err)
	var text string
	switch {
	case rejected && rejection.Reason == gossh.ConnectionFailed:
		text = fmt.Sprintf("the bastion %s is up, but cannot reach %s: %s", last, address, rejection.Message)
	case rejected && rejection.Reason == gossh.Prohibited:
		text = fmt.Sprintf("the bastion %s does not allow forwarding to %s: see its AllowTcpForwarding and PermitOpen", last, address)
	case errors.Is(err, context.DeadlineExceeded):
		text = fmt.Sprintf("the bastion %s has had no answer from %s", last, address)
	default:
		return fmt.Errorf("bastion: %w", err)
	}
	return &rewordedError{text, err}
}

type rewordedError struct {
	text  string
	cause error
}

func (e *rewordedError) Error() string { return e.text }

func (e *rewordedError) Unwrap() error { return e.cause }

// acquire returns a chain whose host keys the target trusts.
func (d bastionDialer) acquire(ctx context.Context) (*lease.Lease[*chain], error) {
	for {
		loggedIn := false
		hops, err := d.route.chains.Acquire(ctx, func(ctx context.Context) (*chain, error) {
			loggedIn = true
			return d.login(ctx)
		})
		switch {
		case errors.Is(err, net.ErrClosed) && !loggedIn:
			return nil, fmt.Errorf("bastion: %w: the pool is closed", communicator.ErrConfig)
		case err != nil:
			return nil, fmt.Errorf("bastion: %w", err)
		case loggedIn:
			return hops, nil
		}
		trusted, err := d.adopt(hops.Conn)
		if trusted {
			return hops, nil
		}
		// A new login tells whether the bastion or the memory has changed.
		hops.Release(err == nil)
		if err != nil {
			return nil, fmt.Errorf("bastion: %w: remember the host key: %w", communicator.ErrConfig, err)
		}
	}
}

func (d bastionDialer) login(ctx context.Context) (*chain, error) {
	c := &chain{store: d.target.Remember}
	var store HostKeyStore
	if c.store != nil {
		store = recorder{c.store, &c.remembered}
	}
	var hops []ssh.Config
	var paced *account // the first that has a password paces the whole chain
	var pacedHost string
	for i := range d.target.Bastions {
		hop := d.target.hop(i)
		hops = append(hops, hop.forSSH(hop.firstLeg(), storeBehind(hop.Bastions, store)))
		if paced == nil {
			paced, pacedHost = hop.Pool.account(hop), hop.label()
		}
	}
	err := paced.try(ctx, pacedHost, d.deadline, func() (err error) {
		c.Chain, err = bastion.Dial(ctx, hops...)
		return err
	})
	return c, err
}

// adopt holds a chain that another target may have logged in to against this
// target's own memory, and adds to that the keys that it lacks.
func (d bastionDialer) adopt(c *chain) (trusted bool, err error) {
	for address, key := range c.remembered.All() {
		known := d.target.Remember.HostKey(address)
		if known == key {
			continue
		}
		// A key that has been forgotten on purpose must not come back this way.
		if known != "" || c.store.HostKey(address) != key {
			return false, nil
		}
		if err := d.target.Remember.SetHostKey(address, key); err != nil {
			return false, err
		}
	}
	return true, nil
}

// recorder notes the keys that pass through a store.
type recorder struct {
	store HostKeyStore
	seen  *HostKeys
}

func (r recorder) HostKey(address string) string {
	key := r.store.HostKey(address)
	_ = r.seen.SetHostKey(address, key) // it never fails
	return key
}

func (r recorder) SetHostKey(address, key string) error {
	_ = r.seen.SetHostKey(address, key)
	return r.store.SetHostKey(address, key)
}

func (r recorder) HostKeyRemedy(address string) string { return hostKeyRemedy(r.store, address) }
