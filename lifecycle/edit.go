package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"

	"github.com/purvey/purvey/lifecycle/state"
)

// ErrNotFound means that the state has no object at an address, or no key for
// a host.
var ErrNotFound = errors.New("not in the state")

// Taint marks the object at address, so that the next apply replaces it without
// its destroy steps. Like the other edits, it needs only the graph's State.
func (g Graph) Taint(ctx context.Context, address string) error {
	return g.edit(ctx, address, func(r *state.Record) error {
		r.Tainted = true
		forgetProgress(r)
		r.Pending.Doubted = 0
		return nil
	})
}

// Untaint accepts a tainted object as it is: the steps that it missed never run.
func (g Graph) Untaint(ctx context.Context, address string) error {
	return g.edit(ctx, address, func(r *state.Record) error {
		switch {
		case !r.Tainted:
			return errors.New("it is not tainted")
		case r.Creating:
			return errors.New("its creation never finished, so there is nothing to accept")
		}
		clearTaint(r)
		r.Pending = state.Pending{}
		return nil
	})
}

func clearTaint(r *state.Record) {
	r.Tainted = false
	forgetProgress(r)
	r.Pending.Doubted = 0
}

// forgetProgress leaves an object nothing to be resumed from.
func forgetProgress(r *state.Record) {
	r.Done, r.Revision, r.Settings = 0, "", nil
}

func (g Graph) edit(ctx context.Context, address string, change func(*state.Record) error) error {
	return g.locked(ctx, func(w state.Writer, records []state.Record) error {
		for _, r := range records {
			if r.Output != nil || r.Deposed || r.Address() != address {
				continue
			}
			err := change(&r)
			if err != nil {
				return fmt.Errorf("%s: %w", address, err)
			}
			return w.Save(ctx, []state.Record{r}, nil)
		}
		return fmt.Errorf("%s: %w", address, ErrNotFound)
	})
}

// Forget drops the records of an instance, or of all of a resource, and
// destroys nothing.
func (g Graph) Forget(ctx context.Context, address string) error {
	return g.locked(ctx, func(w state.Writer, records []state.Record) error {
		var ids []string
		for _, r := range records {
			if r.Output == nil && (r.Name == address || r.Address() == address) {
				ids = append(ids, r.ID)
			}
		}
		if ids == nil {
			return fmt.Errorf("%s: %w", address, ErrNotFound)
		}
		return w.Save(ctx, nil, ids)
	})
}

// ForgetHostKey drops the remembered SSH key of a host from every object, so
// that the next login there is taken on trust again. The host is an address as
// a host key error gives it, or "host:port" for that behind any bastions, or a
// name alone for all its ports.
func (g Graph) ForgetHostKey(ctx context.Context, host string) error {
	return g.locked(ctx, func(w state.Writer, records []state.Record) error {
		var edited []state.Record
		for _, r := range records {
			known := len(r.HostKeys)
			maps.DeleteFunc(r.HostKeys, func(address, _ string) bool { return namesHost(host, address) })
			if len(r.HostKeys) < known {
				edited = append(edited, r)
			}
		}
		if edited == nil {
			return fmt.Errorf("the host key of %s: %w", host, ErrNotFound)
		}
		return w.Save(ctx, edited, nil)
	})
}

// namesHost reports whether host stands for an address of a [connection.HostKeyStore].
func namesHost(host, address string) bool {
	hops := strings.Split(address, " > ")
	last := hops[len(hops)-1]
	name, _, err := net.SplitHostPort(last)
	return host == address || host == last || err == nil && strings.Trim(host, "[]") == name
}
