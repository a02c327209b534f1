package local

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/purvey/purvey/communicator/internal/transfer"
	"github.com/purvey/purvey/internal/realpath"
)

// disk is this machine as a [transfer.Host].
type disk struct{}

func (disk) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (disk) Lstat(name string) (fs.FileInfo, error)    { return os.Lstat(name) }
func (disk) Mkdir(name string, perm fs.FileMode) error { return os.Mkdir(name, perm) }
func (disk) MkdirAll(name string) error                { return os.MkdirAll(name, 0o755) }
func (disk) Rename(from, to string) error              { return os.Rename(from, to) }
func (disk) Remove(name string) error                  { return os.Remove(name) }
func (disk) RemoveAll(name string) error               { return os.RemoveAll(name) }
func (disk) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }
func (disk) TempDir() string                           { return filepath.ToSlash(os.TempDir()) }

func (disk) IsRoot() bool { return os.Geteuid() == 0 }

func (disk) Home() string {
	home, _ := os.UserHomeDir() // empty if it is not known
	return filepath.ToSlash(home)
}

func (disk) RealPath(name string) (string, error) {
	path, err := realpath.Of(name)
	return filepath.ToSlash(path), err
}

func (disk) Children(name string) ([]transfer.Child, error) {
	entries, err := os.ReadDir(name)
	var children []transfer.Child
	for _, entry := range entries {
		children = append(children, transfer.Child{Name: entry.Name(), IsDir: entry.IsDir()})
	}
	return children, err
}

func (d disk) CopyBytes(to, from string) error {
	restore := saveCapabilities(to)
	defer restore()
	return transfer.CopyBytes(d, to, from)
}

// overwriting is held by the upload of this program that is writing over a file.
var overwriting = make(chan struct{}, 1)

// Lock takes one lock for all files, since two names may be one file.
func (disk) Lock(ctx context.Context, _ string) (unlock func(), err error) {
	select {
	case overwriting <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	unlockMachine, err := lockMachine(ctx)
	if err != nil {
		<-overwriting
		return nil, err
	}
	return func() {
		unlockMachine()
		<-overwriting
	}, nil
}

func (disk) Readlink(name string) (string, error) {
	target, err := os.Readlink(name)
	return filepath.ToSlash(target), err
}

func (disk) OpenFile(name string, flag int) (io.ReadWriteCloser, error) {
	f, err := os.OpenFile(name, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return f, nil
}
