package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

var (
	// ErrSealed means that a sealed state was opened without [Encrypted].
	ErrSealed = errors.New("the state is sealed, and no key was given: open it with state.Encrypted and its key")

	// ErrNotSealed means that a key was given for a state that holds plain
	// records. [Seal] seals them.
	ErrNotSealed = errors.New("a key was given, but the state has not been sealed: seal it with state.Seal, or open it without state.Encrypted")

	// ErrWrongKey means that the state was sealed with another key.
	ErrWrongKey = errors.New("the state is sealed with another key: give the one that it was last sealed with")

	errNothingToSeal = errors.New("the state is empty, so check that it is the right one: state.Encrypted seals a new state by itself")
	errNothingSealed = fmt.Errorf("%w: it is empty, so check that it is the right one", ErrNotSealed)
)

// Encrypted returns a store that seals each record with key before it reaches
// store, which then sees only the records' IDs and sizes. The key is a text of
// at least 16 characters, and space around it is ignored. Without the key the
// state is lost.
//
// An empty store becomes sealed at its first save. One that holds plain
// records is refused with [ErrNotSealed], since whoever can write to the store
// could have put them there. A record that was altered is [ErrUnreadable].
func Encrypted(store Store, key string) Store { return newEncrypted(store, key) }

// CheckUnsealed returns [ErrSealed] if records came from a sealed state
// without passing through [Encrypted]. Package lifecycle asks it, and so
// should a program that reads a store itself.
func CheckUnsealed(records []Record) error {
	if slices.ContainsFunc(records, isSealed) {
		return ErrSealed
	}
	return nil
}

// Seal seals the plain state in store with key, in one save. A [File] has no
// plain bytes afterwards. A state that already has this key stays as it is. An
// empty store is refused, so a wrong path never passes for a sealed state.
func Seal(ctx context.Context, store Store, key string) error {
	sealed := newEncrypted(store, key)
	return rewrite(ctx, store, errNothingToSeal, func(stored []Record) ([]Record, error) {
		if slices.ContainsFunc(stored, isSealed) {
			_, _, err := sealed.open(stored)
			return stored, err
		}
		return sealed.sealAfresh(stored)
	})
}

// Reseal changes the key of the sealed state in store, in one save. An empty
// store is [ErrNotSealed], so a wrong path never passes for a changed key.
func Reseal(ctx context.Context, store Store, oldKey, newKey string) error {
	return rewrite(ctx, store, errNothingSealed, func(stored []Record) ([]Record, error) {
		records, err := newEncrypted(store, oldKey).openExisting(stored)
		if err != nil {
			return nil, err
		}
		return newEncrypted(store, newKey).sealAfresh(records)
	})
}

// Unseal makes the sealed state in store plain again, in one save. An empty
// store is [ErrNotSealed].
func Unseal(ctx context.Context, store Store, key string) error {
	return rewrite(ctx, store, errNothingSealed, func(stored []Record) ([]Record, error) {
		return newEncrypted(store, key).openExisting(stored)
	})
}

// rewrite replaces all records with what change makes of them. It may drop the header.
func rewrite(ctx context.Context, store Store, ifEmpty error, change func([]Record) ([]Record, error)) (err error) {
	// Lock would create a state that is not there.
	existing, err := store.Load(ctx)
	if err != nil {
		return err
	}
	if len(existing) == 0 {
		return ifEmpty
	}
	w, err := store.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	stored, err := w.Load(ctx)
	if err != nil {
		return err
	}
	changed, err := change(stored)
	if err != nil {
		return err
	}
	var remove []string
	if !slices.ContainsFunc(changed, isHeader) {
		remove = []string{headerID}
	}
	return w.Save(ctx, changed, remove)
}

type encrypted struct {
	store Store
	key   func() string // a function, so that no verb prints it

	mu   sync.Mutex
	last *sealer // kept because deriving one is slow by design
}

func newEncrypted(store Store, key string) *encrypted {
	return &encrypted{store: store, key: func() string { return strings.TrimSpace(key) }}
}

func (e *encrypted) Load(ctx context.Context) ([]Record, error) {
	stored, err := e.store.Load(ctx)
	if err != nil {
		return nil, err
	}
	records, _, err := e.open(stored)
	return records, err
}

func (e *encrypted) Lock(ctx context.Context) (Writer, error) {
	if err := checkKey(e.key()); err != nil {
		return nil, err
	}
	w, err := e.store.Lock(ctx)
	if err != nil {
		return nil, err
	}
	return &encryptedWriter{store: e, inner: w}, nil
}

// open returns the records inside stored. The sealer is nil if stored is empty.
func (e *encrypted) open(stored []Record) ([]Record, *sealer, error) {
	if err := checkKey(e.key()); err != nil {
		return nil, nil, err
	}
	if len(stored) == 0 {
		return nil, nil, nil
	}
	if !slices.ContainsFunc(stored, isSealed) {
		return nil, nil, ErrNotSealed
	}
	at := slices.IndexFunc(stored, isHeader)
	if at < 0 {
		return nil, nil, fmt.Errorf("%w: its record %q is missing", ErrUnreadable, headerID)
	}
	s, err := e.sealerFor(stored[at])
	if err != nil {
		return nil, nil, err
	}
	stored = slices.Delete(slices.Clone(stored), at, at+1)
	for i := range stored {
		stored[i], err = s.open(stored[i])
		if err != nil {
			return nil, nil, err
		}
	}
	return stored, s, nil
}

// openExisting is open for a state that must already have been sealed.
func (e *encrypted) openExisting(stored []Record) ([]Record, error) {
	if len(stored) == 0 {
		return nil, errNothingSealed
	}
	records, _, err := e.open(stored)
	return records, err
}

func (e *encrypted) sealerFor(header Record) (*sealer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.last != nil && payload(e.last.header) == payload(header) {
		return e.last, nil
	}
	s, err := openHeader(header, e.key())
	if err != nil {
		return nil, err
	}
	e.last = s
	return s, nil
}

// sealAfresh returns records sealed under a new header, and that header.
func (e *encrypted) sealAfresh(records []Record) ([]Record, error) {
	s, err := newSealer(e.key())
	if err != nil {
		return nil, err
	}
	sealed, err := s.sealAll(records)
	return append(sealed, s.header), err
}

type encryptedWriter struct {
	store  *encrypted
	inner  Writer
	loaded bool
	sealer *sealer // nil while the store is empty
}

func (w *encryptedWriter) Load(ctx context.Context) ([]Record, error) {
	stored, err := w.inner.Load(ctx)
	if err != nil {
		return nil, err
	}
	records, s, err := w.store.open(stored)
	if err != nil {
		return nil, err
	}
	w.loaded, w.sealer = true, s
	return records, nil
}

func (w *encryptedWriter) Save(ctx context.Context, put []Record, remove []string) error {
	if !w.loaded {
		if _, err := w.Load(ctx); err != nil {
			return err
		}
	}
	if w.sealer == nil {
		return w.saveFirst(ctx, put, remove)
	}
	sealed, err := w.sealer.sealAll(put)
	if err != nil {
		return err
	}
	return w.inner.Save(ctx, sealed, remove)
}

// saveFirst saves the header together with the first records.
func (w *encryptedWriter) saveFirst(ctx context.Context, put []Record, remove []string) error {
	s, err := newSealer(w.store.key())
	if err != nil {
		return err
	}
	sealed, err := s.sealAll(put)
	if err != nil {
		return err
	}
	if err := w.inner.Save(ctx, append(sealed, s.header), remove); err != nil {
		w.loaded = false // the header may have been stored even so
		return err
	}
	w.sealer = s
	return nil
}

func (w *encryptedWriter) Close() error { return w.inner.Close() }
