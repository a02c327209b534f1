package ssh

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/pkg/sftp"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/internal/transfer"
)

const (
	// staleLock is how long a lock may go untouched before its holder counts as gone.
	staleLock = 20 * time.Second
	lockPoll  = 50 * time.Millisecond
)

// UploadSFTP uploads to a host that gives no shell.
func (l *login) UploadSFTP(ctx context.Context, src communicator.Source, m *communicator.Manifest, root, inside string, spell func(string) string) error {
	if src.Sudo || src.User != "" && src.User != l.conn.User() {
		return fmt.Errorf("%w: the host gives only SFTP, which has no Sudo and no other User", errors.ErrUnsupported)
	}
	return l.withSFTPWire(ctx, func(client *sftp.Client, wire *sftpWire) error {
		host := sftpHost{sftpFS{client}, wire, l.conn.User()}
		return transfer.Upload(ctx, host, src, m, root, inside, func(path string) string { return sftpPath(spell(path)) })
	})
}

// sftpHost is a [transfer.Host].
type sftpHost struct {
	sftpFS
	wire *sftpWire
	user string
}

// TempDir is empty, as the user may be confined to a part of the host.
func (sftpHost) TempDir() string { return "" }
func (sftpHost) Home() string    { return "." }
func (s sftpHost) IsRoot() bool  { return s.user == "root" }

// SFTP shows neither a file's other names nor its attributes, so every old file is written over.

func (sftpHost) SharedID(fs.FileInfo) string             { return "" }
func (sftpHost) CopyAttributes(string, string) error     { return errors.ErrUnsupported }
func (sftpHost) Label(context.Context, string, []string) {}

func (sftpHost) NumericOwner(owner string) (string, error) {
	if owner == "" {
		return "", nil
	}
	_, _, err := parseOwner(owner)
	return owner, err
}

// Mkdir changes the mode only where the server has ignored perm, since that
// drops the setgid bit for a user who is not in the directory's group.
func (s sftpHost) Mkdir(name string, perm fs.FileMode) error {
	if err := s.wire.mkdir(name, perm); err != nil {
		return err
	}
	info, err := s.Stat(name)
	if err != nil {
		return err
	}
	if info.Mode().Perm()&^perm == 0 {
		return nil
	}
	// The setgid bit passes on whichever group the directory was given. The BSDs
	// do that anyway, and may refuse the bit.
	if s.Chmod(name, perm|fs.ModeSetgid) == nil {
		return nil
	}
	return s.Chmod(name, perm)
}

func (s sftpHost) Children(name string) ([]transfer.Child, error) {
	infos, err := s.ReadDir(name)
	var children []transfer.Child
	for _, info := range infos {
		children = append(children, transfer.Child{Name: info.Name(), IsDir: info.IsDir()})
	}
	return children, err
}

// CopyBytes has the host do the copying where it can, so that a lost link cannot cut it short.
func (s sftpHost) CopyBytes(to, from string) error {
	if _, ok := s.HasExtension(copyData); !ok {
		return transfer.CopyBytes(s, to, from)
	}
	info, err := s.Stat(from)
	if err != nil {
		return err
	}
	return s.wire.copyFile(to, from, info.Size())
}

// ModeLimit cannot tell a default ACL from the server's umask, and obeys both.
func (s sftpHost) ModeLimit(stage string) (fs.FileMode, error) {
	probe := transfer.Join(stage, transfer.StageName())
	if err := s.Client.Mkdir(probe); err != nil {
		return 0, err
	}
	info, err := s.Stat(probe)
	if err != nil {
		return 0, err
	}
	return info.Mode().Perm(), nil
}

// Lock creates a directory beside the file, since SFTP has no locks. Its holder
// keeps touching it, so that one left by a lost link can be taken over.
func (s sftpHost) Lock(ctx context.Context, name string) (unlock func(), err error) {
	dir, base := transfer.Split(name)
	lock := transfer.Join(dir, fmt.Sprintf("%slock-%.8x", transfer.StagePrefix, sha256.Sum256([]byte(base))))
	if err := s.takeLock(ctx, lock); err != nil {
		return nil, err
	}
	released := make(chan struct{})
	go func() {
		for {
			select {
			case now := <-time.After(staleLock / 4):
				_ = s.Chtimes(lock, now, now) // a failure only invites a takeover
			case <-released:
				return
			}
		}
	}()
	return func() {
		close(released)
		_ = s.RemoveDirectory(lock) // one that stays goes stale
	}, nil
}

func (s sftpHost) takeLock(ctx context.Context, lock string) error {
	var touched time.Time
	since := time.Now()
	for {
		err := s.Client.Mkdir(lock)
		if err == nil || errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, fs.ErrPermission) {
			return err
		}
		info, statErr := s.Stat(lock)
		if statErr == nil && !info.ModTime().Equal(touched) {
			touched, since = info.ModTime(), time.Now()
		}
		if time.Since(since) > staleLock {
			if statErr != nil {
				return err // there is no lock, and none can be made
			}
			return nil
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
