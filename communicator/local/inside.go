package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/internal/transfer"
	"github.com/purvey/purvey/internal/textfile"
)

// UploadInside is Upload for a tree whose names another machine chose. It writes
// the tree's contents in dir through [os.Root], and so refuses a link there that
// leads out. Changed, unless nil, is as in [communicator.Source].
func (c *Communicator) UploadInside(ctx context.Context, dir string, tree fs.FS, changed func(communicator.Changes)) error {
	// The directory itself is the caller's choice, and is made as any upload makes it.
	var made []string
	top := communicator.Source{FS: tree, Exclude: []string{"*"}, Changed: func(c communicator.Changes) { made = c.Added }}
	if err := c.Upload(ctx, dir, top); err != nil {
		return err
	}
	contents := communicator.Source{FS: tree, Changed: func(c communicator.Changes) {
		c.Added = append(made, c.Added...)
		if changed != nil {
			changed(c)
		}
	}}
	err := c.call(ctx, func(ctx context.Context) error { return uploadThroughRoot(ctx, dir, contents) })
	if err == nil {
		return nil
	}
	if len(made) > 0 {
		_ = os.Remove(textfile.Expand(dir)) // only if it is still empty
	}
	return fmt.Errorf("write %s: %w", dir, err)
}

func uploadThroughRoot(ctx context.Context, dir string, src communicator.Source) error {
	resolved, err := disk{}.RealPath(textfile.Expand(dir))
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return err
	}
	defer root.Close()
	m, err := src.Scan(ctx)
	if err != nil {
		return err
	}
	defer m.Close()
	return transfer.Upload(ctx, rootedDisk{root: root}, src, m, dir, "", func(string) string { return resolved })
}

// rootedDisk is a disk that is written only inside one directory.
type rootedDisk struct {
	disk
	root *os.Root
}

// relative spells name for the root, which refuses the result if that is outside.
func (d rootedDisk) relative(name string) string {
	relative, err := filepath.Rel(d.root.Name(), name)
	if err != nil {
		return name
	}
	return relative
}

func (d rootedDisk) TempDir() string             { return d.root.Name() }
func (d rootedDisk) MkdirAll(name string) error  { return d.root.MkdirAll(d.relative(name), 0o700) }
func (d rootedDisk) Remove(name string) error    { return d.root.Remove(d.relative(name)) }
func (d rootedDisk) RemoveAll(name string) error { return d.root.RemoveAll(d.relative(name)) }

func (d rootedDisk) Mkdir(name string, perm fs.FileMode) error {
	return d.root.Mkdir(d.relative(name), perm)
}

func (d rootedDisk) Rename(from, to string) error {
	return d.root.Rename(d.relative(from), d.relative(to))
}

func (d rootedDisk) Chmod(name string, mode fs.FileMode) error {
	return d.root.Chmod(d.relative(name), mode)
}

func (d rootedDisk) CopyBytes(to, from string) error { return transfer.CopyBytes(d, to, from) }

func (d rootedDisk) OpenFile(name string, flag int) (io.ReadWriteCloser, error) {
	f, err := d.root.OpenFile(d.relative(name), flag, 0o600)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Readlink refuses a link that leads out while the upload is still being planned.
func (d rootedDisk) Readlink(name string) (string, error) {
	_, err := d.root.Stat(d.relative(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is a link that cannot be followed inside the destination: %w", name, err)
	}
	return d.disk.Readlink(name)
}
