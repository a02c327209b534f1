package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/purvey/purvey/communicator"
)

const maxLinks = 40

var errTooManyLinks = errors.New("too many symbolic links")

// survey looks at the destination of each entry, a level of directories at a time.
func (u *upload) survey(ctx context.Context, root string) ([]Found, error) {
	var err error
	u.numericOwner, err = u.fsys.NumericOwner(u.Source.Owner)
	if err != nil {
		return nil, err
	}
	entries := u.Manifest.Entries
	found := make([]Found, len(entries))
	found[0], err = u.lookAtRoot(ctx, root)
	if err != nil {
		return nil, err
	}
	children := map[string][]int{}
	for i, entry := range entries[1:] {
		parent := path.Dir(entry.Path)
		children[parent] = append(children[parent], i+1)
	}
	for parents := []int{0}; len(parents) > 0; {
		var level []int
		for _, parent := range parents {
			if found[parent].Kind != Dir {
				continue
			}
			for _, i := range children[entries[parent].Path] {
				found[i].Path = Join(found[parent].Path, path.Base(entries[i].Path))
				level = append(level, i)
			}
		}
		err := each(ctx, level, func(ctx context.Context, _, i int) (err error) {
			found[i], err = u.look(ctx, entries[i], found[i].Path)
			return err
		})
		if err != nil {
			return nil, err
		}
		parents = level
	}
	return found, nil
}

func (u *upload) lookAtRoot(ctx context.Context, root string) (Found, error) {
	name, err := u.resolve(root)
	if err != nil {
		return Found{}, err
	}
	top, err := u.look(ctx, u.Manifest.Entries[0], name)
	if err != nil || top.Kind != Missing {
		return top, err
	}
	for {
		parent := strings.TrimSuffix(parentOf(name), "/")
		info, err := u.fsys.Stat(Join(parent, "."))
		if err == nil && info.IsDir() {
			top.Setgid = info.Mode()&fs.ModeSetgid != 0
			return top, nil
		}
		if _, err := u.fsys.Lstat(parent); err == nil {
			return top, fmt.Errorf("%s is not a directory", parent)
		}
		if parent == name {
			return top, nil // creating it will say what is wrong
		}
		name, u.newParent = parent, parent
	}
}

func parentOf(name string) string {
	dir, _ := Split(name)
	return dir
}

// look describes name, whose directory is resolved.
func (u *upload) look(ctx context.Context, entry communicator.Entry, name string) (Found, error) {
	info, err := u.fsys.Lstat(name)
	if err == nil && isLink(info) {
		if u.Manifest.Delete && entry.Path != "." {
			return Found{Path: name, Kind: Link}, nil
		}
		name, err = u.resolve(name)
		if err != nil {
			return Found{}, err
		}
		info, err = u.fsys.Stat(name)
	}
	f := Found{Path: name}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return f, nil
	case errors.Is(err, fs.ErrPermission):
		return f, u.denied("look at", name)
	case err != nil:
		return f, fmt.Errorf("%s: %w", name, err)
	}
	f.Owner = u.fsys.Owner(info)
	f.Owned = HasOwner(u.numericOwner, f.Owner)
	switch {
	case info.IsDir():
		f.Kind, f.Setgid = Dir, info.Mode()&fs.ModeSetgid != 0
	case info.Mode().IsRegular():
		f.Kind, f.Mode, f.SharedID = File, info.Mode(), u.fsys.SharedID(info)
		f.ReadOnly = info.Mode()&0o200 == 0
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		f.Kind = Pipe
	default:
		f.Kind = Device
	}
	if f.Kind == File && !entry.Mode.IsDir() {
		err = u.compare(ctx, entry, info.Size(), &f)
	}
	return f, err
}

// isLink counts Windows' junctions, which package os calls irregular.
func isLink(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeSymlink != 0 || info.Mode()&fs.ModeIrregular != 0 && info.Size() == 0 && !info.IsDir()
}

// compare finds out whether the file f is the same as entry and, if not, whether
// a copy can be staged beside it. Only trying tells that.
func (u *upload) compare(ctx context.Context, entry communicator.Entry, size int64, f *Found) error {
	if size == entry.Size {
		want, err := EntryDigest(ctx, entry)
		if err != nil {
			return err
		}
		have, err := Digest(ctx, func() (io.ReadCloser, error) { return u.fsys.OpenFile(f.Path, os.O_RDONLY) })
		f.Same = err == nil && have == want
	}
	if f.Same || u.Manifest.DryRun {
		return nil
	}
	err := u.createStage(Join(parentOf(f.Path), u.Stage))
	f.Closed = errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
	if err != nil && !f.Closed {
		return fmt.Errorf("write beside %s: %w", f.Path, err)
	}
	return nil
}

func (u *upload) findLeftovers(ctx context.Context, found []Found) ([]Leftover, error) {
	var homes []string
	if home := u.fsys.Home(); u.Manifest.Delete && home != "" {
		homes = append(homes, u.realDir(home))
	}
	return u.Leftovers(found, homes, func(dirs []string) ([][]Child, error) {
		listings := make([][]Child, len(dirs))
		err := each(ctx, dirs, func(_ context.Context, i int, dir string) (err error) {
			listings[i], err = u.fsys.Children(dir)
			if err != nil {
				return fmt.Errorf("list %s: %w", dir, err)
			}
			return nil
		})
		return listings, err
	})
}

// resolve returns where name leads, even if nothing is there.
func (u *upload) resolve(name string) (string, error) {
	if u.fsys.IsRoot() {
		hops := 0
		if err := u.refuseOthersLinks(name, &hops); err != nil {
			return "", err
		}
	}
	for range maxLinks {
		info, err := u.fsys.Lstat(name)
		if err == nil && info.IsDir() {
			return u.realDir(name), nil
		}
		if err != nil || !isLink(info) {
			dir, base := Split(name)
			return Join(u.realDir(dir), base), nil
		}
		name, err = u.linkTarget(name)
		if err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("%s: %w", name, errTooManyLinks)
}

func (u *upload) linkTarget(link string) (string, error) {
	target, err := u.fsys.Readlink(link)
	if path.IsAbs(target) || strings.Index(target, ":/") == 1 {
		return target, err
	}
	return Join(parentOf(link), target), err
}

// refuseOthersLinks fails if any link on the way to name is not root's own.
// Whoever made such a link would otherwise choose where root writes.
func (u *upload) refuseOthersLinks(name string, hops *int) error {
	for end := 1; end <= len(name); end++ {
		if end < len(name) && name[end] != '/' {
			continue
		}
		step := name[:end]
		info, err := u.fsys.Lstat(step)
		if err != nil {
			return nil // nothing is there, or looking at it will fail too
		}
		if !isLink(info) {
			continue
		}
		if uid, _, _ := strings.Cut(u.fsys.Owner(info), ":"); uid != "0" {
			return fmt.Errorf("%w: %s is a link of user %s, which root does not write through: name its target, or upload as that User", fs.ErrPermission, step, uid)
		}
		*hops++
		if *hops > maxLinks {
			return fmt.Errorf("%s: %w", step, errTooManyLinks)
		}
		target, err := u.linkTarget(step)
		if err != nil {
			return err
		}
		return u.refuseOthersLinks(target+name[end:], hops)
	}
	return nil
}

// realDir resolves a directory once. One that is missing keeps its name.
func (u *upload) realDir(name string) string {
	resolved, err := u.realDirs.get(name, u.fsys.RealPath)
	if err != nil {
		return name
	}
	return resolved
}
