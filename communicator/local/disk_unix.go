//go:build unix

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func (disk) Owner(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
	}
	return ""
}

func (disk) SharedID(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink > 1 {
		return fmt.Sprintf("%d.%d", stat.Dev, stat.Ino)
	}
	return ""
}

func (disk) NumericOwner(owner string) (string, error) {
	uid, gid, _ := strings.Cut(owner, ":")
	if !isNumberOrEmpty(uid) {
		u, err := user.Lookup(uid)
		if err != nil {
			return "", fmt.Errorf("owner %s: %w", owner, err)
		}
		uid = u.Uid
	}
	if !isNumberOrEmpty(gid) {
		g, err := user.LookupGroup(gid)
		if err != nil {
			return "", fmt.Errorf("owner %s: %w", owner, err)
		}
		gid = g.Gid
	}
	return uid + ":" + gid, nil
}

func isNumberOrEmpty(text string) bool { return strings.Trim(text, "0123456789") == "" }

func (d disk) Chown(name, owner string) error {
	owner, err := d.NumericOwner(owner)
	if err != nil {
		return err
	}
	uidText, gidText, _ := strings.Cut(owner, ":")
	uid, uidErr := strconv.Atoi(cmp.Or(uidText, "-1"))
	gid, gidErr := strconv.Atoi(cmp.Or(gidText, "-1"))
	if err := cmp.Or(uidErr, gidErr); err != nil {
		return err
	}
	return os.Lchown(name, uid, gid)
}

// lockMachine keeps out the uploads of other programs, and those that come
// through a shell, which take the same lock on the root directory.
func lockMachine(ctx context.Context) (unlock func(), err error) { return lockDir(ctx, "/") }

// lockDir waits only a minute, since any user may hold the lock.
func lockDir(ctx context.Context, name string) (unlock func(), err error) {
	dir, err := os.Open(name)
	if err != nil {
		return func() {}, nil // a sandbox, which others do not share
	}
	limit := time.After(time.Minute)
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-limit:
			_ = dir.Close()
			return nil, fmt.Errorf("another process has held the lock on %s for a minute, which writing over a file needs: find it with lslocks, or try again", name)
		case <-ctx.Done():
			_ = dir.Close()
			return nil, ctx.Err()
		}
	}
	return func() { _ = dir.Close() }, nil
}
