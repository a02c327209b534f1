package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/purvey/purvey/internal/realpath"
)

const (
	// lockWait is how long a writer waits for another to finish.
	lockWait = time.Second

	// turnWait is how long a reading and a save wait for each other.
	turnWait = time.Minute
)

// ErrUnreadable means that a state is damaged, is another program's file, or
// has a newer format. It is never written to.
var ErrUnreadable = errors.New("not a usable state file")

// File is a [Store] in the file of that name: state.File("purvey.state").
//
// The first Lock creates the file, for its owner alone. A writer holds the
// operating system's lock on a second file, whose name ends in ".lock", so a
// dead process leaves no lock. Closing the writer wipes all that was removed
// or replaced from the file's bytes.
type File string

// Load implements [Store]. It works while there is a writer, in this process
// or another. A missing file holds no records.
func (f File) Load(ctx context.Context) ([]Record, error) {
	records, err := loadFile(ctx, string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return records, f.explain(err)
}

// loadFile decodes after it has let go of the file, so that no save waits for that.
func loadFile(ctx context.Context, path string) ([]Record, error) {
	var entries []entry
	err := view(ctx, path, turnWait, func(tx *bolt.Tx) (err error) {
		entries, err = readEntries(tx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeEntries(entries)
}

// Lock implements [Store].
func (f File) Lock(ctx context.Context) (Writer, error) {
	w, err := f.lock(ctx)
	if err != nil {
		return nil, f.explain(err)
	}
	return w, nil
}

func (f File) lock(ctx context.Context) (*fileWriter, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err := checkFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		err = create(string(f))
	}
	if err != nil {
		return nil, err
	}
	path, err := realpath.Of(string(f))
	if err != nil {
		return nil, err
	}
	lock, err := acquire(ctx, path+".lock")
	if err != nil {
		return nil, err
	}
	w := &fileWriter{file: f, path: path, lock: lock}
	err = view(ctx, path, lockWait, func(tx *bolt.Tx) error {
		w.lastCommit = tx.ID()
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, release(lock))
	}
	return w, nil
}

func (f File) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state %s: %w", string(f), err)
}

// create makes the file whole under another name first, so that neither a kill
// nor a full disk leaves half of one.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := temp.Close(); err != nil {
		return err
	}
	if err := initialize(temp.Name()); err != nil {
		return err
	}
	if err := placeUnlessPresent(temp.Name(), path); err != nil {
		return err
	}
	d, err := os.Open(dir)
	if err == nil {
		_ = d.Sync() // not every system can sync a directory
		_ = d.Close()
	}
	return nil
}

// placeUnlessPresent leaves a file that another process has just made, which a
// rename would not.
func placeUnlessPresent(temp, path string) error {
	if err := os.Link(temp, path); err == nil {
		return nil
	}
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	return os.Rename(temp, path) // the file system has no links
}
