package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// commit puts the staged items in place.
func (u *upload) commit(ctx context.Context, plan *Plan) error {
	renamable := make([]bool, len(plan.Items))
	err := each(ctx, plan.Items, func(_ context.Context, i int, item Item) error {
		if item.Action == Replace {
			renamable[i] = u.inherit(&plan.Items[i])
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = each(ctx, plan.Before, func(_ context.Context, _ int, set Setting) error { return u.apply(set) })
	if err != nil {
		return err
	}
	if err := u.remove(ctx, plan.Obstacles); err != nil {
		return err
	}
	err = each(ctx, plan.Items, func(ctx context.Context, i int, item Item) error {
		switch {
		case item.Action == Create:
			return u.failure("create", item, u.create(item))
		case item.Action == Keep, item.Action == Ride:
			return nil
		case renamable[i] && u.fsys.Rename(item.Staged, item.Path) == nil: // a mount point will not move
			return nil
		}
		return u.failure("replace", item, u.overwrite(ctx, item))
	})
	if err != nil {
		return err
	}
	u.label(ctx, plan.Items)
	if err := u.remove(ctx, plan.Surplus); err != nil {
		return err
	}
	// Children first, as a directory's new mode may shut us out of it.
	for _, set := range slices.Backward(plan.After) {
		if err := u.apply(set); err != nil {
			return err
		}
	}
	return nil
}

// inherit makes the staged copy of item the old file in all but its bytes, and
// reports whether it could. Only trying tells whether the file is foreign.
func (u *upload) inherit(item *Item) bool {
	if item.Old.Owner != "" && u.fsys.Chown(item.Staged, item.Old.Owner) != nil {
		item.Old.Foreign = true
		return false
	}
	return u.fsys.CopyAttributes(item.Staged, item.Path) == nil
}

func (u *upload) apply(set Setting) error {
	name := strings.ReplaceAll(set.Path, u.Stage+"/", "")
	if set.Owner != "" {
		if err := u.fsys.Chown(set.Path, set.Owner); err != nil {
			return fmt.Errorf("give %s to %s: %w", name, set.Owner, err)
		}
	}
	if !set.SetMode {
		return nil
	}
	if set.LimitedBy != "" {
		limit, err := u.modeLimits.get(set.LimitedBy, u.fsys.ModeLimit)
		if err != nil {
			return fmt.Errorf("find the mode for %s: %w", name, err)
		}
		set.Mode &^= 0o077 &^ limit
	}
	if staged, _ := u.newModes.Load(set.Path); staged == set.Mode {
		return nil
	}
	if err := u.fsys.Chmod(set.Path, set.Mode); err != nil {
		return fmt.Errorf("set the mode of %s: %w", name, err)
	}
	return nil
}

func (u *upload) create(item Item) error {
	if item.SetsAside() {
		if err := u.fsys.Rename(item.Path, item.Aside()); err != nil {
			return err
		}
	}
	err := u.fsys.Rename(item.Staged, item.Path)
	if err == nil {
		return nil
	}
	if info, statErr := u.fsys.Stat(item.Path); statErr == nil && info.IsDir() {
		return ErrRaced
	}
	return err
}

// overwrite ignores a cancellation once it has begun, as that would leave a part.
func (u *upload) overwrite(ctx context.Context, item Item) error {
	if item.Old.Kind == Device {
		return u.fsys.CopyBytes(item.Path, item.Staged)
	}
	before, after, undo := item.InPlace()
	unlock, err := u.fsys.Lock(ctx, item.Path)
	if err != nil {
		return err
	}
	defer unlock()
	saved, err := u.saveOld(item)
	if err != nil {
		return fmt.Errorf("keep a copy of the old file: %w", err)
	}
	if err := u.apply(before); err != nil {
		return err
	}
	err = u.fsys.CopyBytes(item.Path, item.Staged)
	if err != nil && item.Action == Replace && !item.Old.Foreign && u.isRunning(item.Path) {
		return u.fsys.Rename(item.Staged, item.Path)
	}
	if err != nil && saved {
		_ = u.fsys.CopyBytes(item.Path, item.Aside()) // the first error is the one to report
	}
	if err != nil {
		after = undo
	}
	// The copies go now, or those of a whole tree might not fit.
	return errors.Join(err, u.apply(after), u.fsys.Remove(item.Staged), u.fsys.Remove(item.Aside()))
}

// saveOld keeps the old bytes at hand, to put them back if the disk fills. A
// file that may be written but not read has to do without.
func (u *upload) saveOld(item Item) (saved bool, err error) {
	f, err := u.fsys.OpenFile(item.Aside(), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return false, err
	}
	if err := f.Close(); err != nil {
		return false, err
	}
	err = u.fsys.CopyBytes(item.Aside(), item.Path)
	if errors.Is(err, fs.ErrPermission) {
		return false, nil
	}
	return err == nil, err
}

// isRunning reports whether a file cannot be opened for writing, although that is allowed.
func (u *upload) isRunning(name string) bool {
	f, err := u.fsys.OpenFile(name, os.O_WRONLY)
	if err == nil {
		_ = f.Close()
	}
	return err != nil && !errors.Is(err, fs.ErrPermission)
}

func (u *upload) label(ctx context.Context, items []Item) {
	if u.newParent != "" {
		dir, name := Split(u.newParent)
		u.fsys.Label(ctx, dir, []string{name})
		return
	}
	created := map[string][]string{}
	for _, item := range items {
		if item.Action == Create {
			dir, name := Split(item.Path)
			created[dir] = append(created[dir], name)
		}
	}
	for dir, names := range created {
		u.fsys.Label(ctx, dir, names)
	}
}

// remove takes the files all at once, and then the directories in their order.
func (u *upload) remove(ctx context.Context, surplus []Leftover) error {
	doomed := map[string]bool{}
	for _, leftover := range surplus {
		doomed[leftover.Path+"/"] = leftover.IsDir
	}
	removeOne := func(leftover Leftover) error {
		err := u.fsys.Remove(leftover.Path)
		if dir := parentOf(leftover.Path); errors.Is(err, fs.ErrPermission) && doomed[dir] {
			_ = u.fsys.Chmod(dir, 0o700) // it is read-only, or else another user's
			err = u.fsys.Remove(leftover.Path)
		}
		switch {
		case err == nil, errors.Is(err, fs.ErrNotExist):
			return nil
		case errors.Is(err, fs.ErrPermission):
			return u.denied("remove", leftover.Path)
		}
		return fmt.Errorf("remove %s: %w", leftover.Path, err)
	}
	err := each(ctx, surplus, func(_ context.Context, _ int, leftover Leftover) error {
		if leftover.IsDir {
			return nil
		}
		return removeOne(leftover)
	})
	for _, leftover := range surplus {
		if err == nil && leftover.IsDir {
			err = errors.Join(ctx.Err(), removeOne(leftover))
		}
	}
	return err
}

// CopyBytes is [Host.CopyBytes] for a file system that has no better way.
func CopyBytes(fsys FS, to, from string) error {
	r, err := fsys.OpenFile(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer r.Close()
	w, err := fsys.OpenFile(to, os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return err
	}
	err = Copy(context.Background(), w, r)
	return errors.Join(err, w.Close())
}
