package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/purvey/purvey/communicator"
)

// inFlight hides the latency of a remote FS and stays far below a host's limit
// on open files.
const inFlight = 64

// FS is a file system with slash-separated paths, safe for concurrent use.
// Methods without a comment are those of package os.
type FS interface {
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	MkdirAll(name string) error
	OpenFile(name string, flag int) (io.ReadWriteCloser, error)
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	Chmod(name string, mode fs.FileMode) error

	// RealPath gives an existing directory the same name however it is reached.
	RealPath(name string) (string, error)
	// Chown takes an owner in the form of [communicator.Source.Owner].
	Chown(name, owner string) error
	// Owner returns "uid:gid", or "" where files have no such owner.
	Owner(info fs.FileInfo) string
}

// Host is a file system, and what else an upload needs to know and do there.
type Host interface {
	FS

	// Mkdir creates a directory with no permission beyond perm. What is created
	// in it gets the group that it would get beside it.
	Mkdir(name string, perm fs.FileMode) error
	// Children lists a directory.
	Children(name string) ([]Child, error)
	// TempDir is [Planner.TempDir].
	TempDir() string
	// Home is the user's home directory, or "" if it is not known.
	Home() string
	// IsRoot reports whether the user is root.
	IsRoot() bool
	// NumericOwner spells the user and group of an owner as numbers.
	NumericOwner(owner string) (string, error)

	// SharedID is that of [Found], or empty if other names cannot be seen.
	SharedID(info fs.FileInfo) string
	// CopyAttributes gives the file to exactly the ACL, label and extended
	// attributes of the file from, or fails.
	CopyAttributes(to, from string) error
	// CopyBytes makes the existing file to hold the bytes of from.
	CopyBytes(to, from string) error
	// Lock waits until no other upload is writing over the file name.
	Lock(ctx context.Context, name string) (unlock func(), err error)

	// ModeLimit returns the permissions that what is created in a stage may have.
	ModeLimit(stage string) (fs.FileMode, error)
	// Label gives new entries of dir the security labels of their paths.
	Label(ctx context.Context, dir string, names []string)
}

// Upload puts m, the manifest of src, where [communicator.Manifest.Place] said.
// Spell turns those two paths into the file system's own.
func Upload(ctx context.Context, fsys Host, src communicator.Source, m *communicator.Manifest, root, inside string, spell func(string) string) error {
	if inside != "" {
		if info, err := fsys.Stat(spell(root)); err == nil && info.IsDir() {
			root = inside
		}
	}
	return Repeat(m, func(outcome *Outcome) error {
		outcome.Root = root
		u := &upload{Planner: Planner{m, src, StageName(), fsys.TempDir()}, fsys: fsys}
		err := u.run(ctx, spell(root), outcome)
		return errors.Join(err, u.removeStages())
	})
}

// upload is one attempt.
type upload struct {
	Planner
	fsys Host

	numericOwner string // the source's Owner
	newParent    string // the topmost parent of the destination that is missing, if any

	stages     onceEach[struct{}]
	realDirs   onceEach[string]
	modeLimits onceEach[fs.FileMode]
	newModes   sync.Map // the mode with which each new file or setgid directory was staged, by its staged path
}

func (u *upload) run(ctx context.Context, root string, outcome *Outcome) error {
	found, err := u.survey(ctx, root)
	if err != nil {
		return err
	}
	leftovers, err := u.findLeftovers(ctx, found)
	if err != nil {
		return err
	}
	plan, err := u.Plan(ctx, found, leftovers)
	if err != nil {
		return err
	}
	outcome.Add(plan)
	if u.Manifest.DryRun {
		return nil
	}
	if err := u.send(ctx, plan); err != nil {
		return err
	}
	return u.commit(ctx, plan)
}

// onceEach computes a value once for each name. The zero value is ready to use.
type onceEach[T any] struct {
	mu     sync.Mutex
	values map[string]func() (T, error)
}

func (o *onceEach[T]) get(name string, compute func(name string) (T, error)) (T, error) {
	o.mu.Lock()
	if o.values == nil {
		o.values = map[string]func() (T, error){}
	}
	value := o.values[name]
	if value == nil {
		value = sync.OnceValues(func() (T, error) { return compute(name) })
		o.values[name] = value
	}
	o.mu.Unlock()
	return value()
}

func each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	g, inner := errgroup.WithContext(ctx)
	g.SetLimit(inFlight)
	for i, item := range items {
		if inner.Err() == nil {
			g.Go(func() error { return do(inner, i, item) })
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// createStage creates a stage once, with the parents that it lacks.
func (u *upload) createStage(stage string) error {
	_, err := u.stages.get(stage, func(stage string) (struct{}, error) {
		err := u.fsys.Mkdir(stage, 0o700)
		if errors.Is(err, fs.ErrNotExist) {
			parent, _ := Split(stage)
			err = u.fsys.MkdirAll(parent)
			if err == nil {
				err = u.fsys.Mkdir(stage, 0o700)
			}
		}
		return struct{}{}, err
	})
	return err
}

func (u *upload) removeStages() error {
	var g errgroup.Group
	g.SetLimit(inFlight)
	for stage, created := range u.stages.values {
		if _, err := created(); err == nil {
			g.Go(func() error { return u.fsys.RemoveAll(stage) })
		}
	}
	return g.Wait()
}

// send writes the items in their stages.
func (u *upload) send(ctx context.Context, plan *Plan) error {
	err := each(ctx, plan.Items, func(_ context.Context, _ int, item Item) error {
		if item.Action == Keep {
			return nil
		}
		return u.failure("create", item, u.createStage(item.Stage))
	})
	if err != nil {
		return err
	}
	for _, item := range plan.Items {
		if item.Action != Keep && item.Entry.Mode.IsDir() {
			if err := errors.Join(ctx.Err(), u.stageDir(item)); err != nil {
				return u.failure("create", item, err)
			}
		}
	}
	return each(ctx, plan.Items, func(ctx context.Context, _ int, item Item) error {
		if !item.IsFile() {
			return nil
		}
		if err := u.stageFile(ctx, item); err != nil {
			return fmt.Errorf("write %s: %w", item.Path, err)
		}
		return nil
	})
}

func (u *upload) stageDir(item Item) error {
	if err := u.fsys.Mkdir(item.Staged, item.StagedPerm()); err != nil {
		return err
	}
	if !item.IsNewSetgidDir() {
		return nil
	}
	info, err := u.fsys.Stat(item.Staged)
	if err != nil {
		return err
	}
	u.newModes.Store(item.Staged, info.Mode()&^fs.ModeDir)
	return nil
}

func (u *upload) stageFile(ctx context.Context, item Item) error {
	f, err := u.fsys.OpenFile(item.Staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	err = Send(ctx, f, u.Manifest, item.Entry, 0, item.Entry.Size)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	info, err := u.fsys.Stat(item.Staged)
	if err != nil {
		return err
	}
	if item.Action == Create || item.Action == Ride {
		u.newModes.Store(item.Staged, info.Mode())
	}
	return checkSize(info, item.Entry.Size)
}

func checkSize(info fs.FileInfo, want int64) error {
	if info.Size() != want {
		return fmt.Errorf("only %d of %d bytes arrived: the disk may be full", info.Size(), want)
	}
	return nil
}

// failure names what could not be done to item on the host, if err is not nil.
func (u *upload) failure(verb string, item Item, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return u.denied(verb, item.Path)
	}
	return fmt.Errorf("%s %s: %w", verb, item.Path, err)
}
