package local

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/purvey/purvey/communicator/internal/transfer"
)

// Linux keeps a file's ACL, label and capabilities among its extended attributes.

func (disk) CopyAttributes(to, from string) error {
	want, err := attributes(from)
	if err != nil {
		return err
	}
	have, err := attributes(to)
	if err != nil {
		return err
	}
	for name := range have {
		if _, wanted := want[name]; wanted {
			continue
		}
		if err := syscall.Removexattr(to, name); err != nil {
			return err
		}
	}
	// The "user." ones go first, as the ACL may take away the right to set them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		if value, has := have[name]; has && bytes.Equal(value, want[name]) {
			continue
		}
		if err := syscall.Setxattr(to, name, want[name], 0); err != nil {
			return err
		}
	}
	return nil
}

// attributes leaves out the signatures that the kernel makes of a file's bytes.
func attributes(file string) (map[string][]byte, error) {
	names, err := readSized(func(buf []byte) (int, error) { return syscall.Listxattr(file, buf) })
	if err != nil && !errors.Is(err, syscall.ENOTSUP) {
		return nil, err
	}
	values := map[string][]byte{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name == "" || name == "security.ima" || name == "security.evm" {
			continue
		}
		values[name], err = readSized(func(buf []byte) (int, error) { return syscall.Getxattr(file, name, buf) })
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// saveCapabilities notes those of a file, which Linux drops at a write. Only
// root may restore them.
func saveCapabilities(file string) (restore func()) {
	const name = "security.capability"
	value, err := readSized(func(buf []byte) (int, error) { return syscall.Getxattr(file, name, buf) })
	if err != nil {
		return func() {} // it has none
	}
	return func() { _ = syscall.Setxattr(file, name, value, 0) }
}

// readSized calls read for the size, and again for the bytes.
func readSized(read func(buf []byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buf := make([]byte, size)
	size, err = read(buf)
	if err != nil {
		return nil, err
	}
	return buf[:size], nil
}

// ModeLimit lets the kernel apply the default ACL, which overrules the umask.
func (disk) ModeLimit(stage string) (fs.FileMode, error) {
	if _, err := syscall.Getxattr(stage, "system.posix_acl_default", nil); err != nil {
		return fs.ModePerm, nil // there is none
	}
	probe := filepath.Join(stage, transfer.StageName())
	if err := os.Mkdir(probe, fs.ModePerm); err != nil {
		return 0, err
	}
	info, err := os.Stat(probe)
	if err != nil {
		return 0, err
	}
	return info.Mode().Perm(), nil
}

// Label follows the policy only where dir does. Under a label that someone has
// chosen, new files keep the one that they inherit, as they do if this fails.
func (disk) Label(ctx context.Context, dir string, names []string) {
	const restorecon = "/sbin/restorecon"
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err != nil {
		return
	}
	differences, err := exec.CommandContext(ctx, restorecon, "-n", "-v", "--", dir).Output()
	if err != nil || len(differences) > 0 {
		return
	}
	for batch := range slices.Chunk(names, 256) {
		label := exec.CommandContext(ctx, restorecon, append([]string{"-R", "--"}, batch...)...)
		label.Dir = dir
		_ = label.Run()
	}
}
