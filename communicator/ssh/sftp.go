package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/sftp"
	gossh "golang.org/x/crypto/ssh"

	"github.com/purvey/purvey/communicator/internal/posix"
	"github.com/purvey/purvey/communicator/shell"
)

const clearUpLimit = 2 * time.Second

// withSFTP lends use a session of its own.
func (l *login) withSFTP(ctx context.Context, use func(*sftp.Client) error) error {
	return l.withSFTPWire(ctx, func(client *sftp.Client, _ *sftpWire) error { return use(client) })
}

// withSFTPWire also lends the session's stream. Cancelling leaves use a moment to
// clear up, and then closes the session under it, since pkg/sftp takes no context.
func (l *login) withSFTPWire(ctx context.Context, use func(*sftp.Client, *sftpWire) error) error {
	subsystem := request{"subsystem", gossh.Marshal(struct{ Name string }{"sftp"}), posix.ErrNoSFTP}
	p, err := posix.WhileBusy(ctx, func() (*shell.Process, error) { return l.open(ctx, subsystem) })
	if err != nil {
		return err
	}
	defer p.Abandon()
	go io.Copy(io.Discard, p.Stderr) //nolint:errcheck // unread, it would use up the channel's window
	// The pipe ends pkg/sftp's reading even when the link is stalled.
	replies, feed := io.Pipe()
	defer replies.Close()
	wire := newSFTPWire(p.Stdin)
	defer wire.end()
	go func() { feed.CloseWithError(wire.sortReplies(p.Stdout, feed)) }()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(clearUpLimit, func() {
			_ = replies.Close()
			wire.end()
			p.Abandon()
		})
	})()

	client, err := sftp.NewClientPipe(replies, wire, sftp.UseConcurrentWrites(true))
	if err != nil {
		err = fmt.Errorf("%w that works: %w", posix.ErrNoSFTP, err)
	} else {
		err = use(client, wire)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil && (l.link.Err() != nil || errors.Is(err, sftp.ErrSSHFxConnectionLost)):
		return l.link.lost()
	}
	return err
}

// sftpPath spells "~" as SFTP does: relative paths start in the home.
func sftpPath(p string) string {
	if p == "~" || strings.HasPrefix(p, "~/") {
		return "." + p[1:]
	}
	return p
}

// sftpFS is a [transfer.FS].
type sftpFS struct{ *sftp.Client }

func (s sftpFS) Readlink(name string) (string, error) { return s.ReadLink(name) }

func (s sftpFS) OpenFile(name string, flag int) (io.ReadWriteCloser, error) {
	f, err := s.Client.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rename prefers OpenSSH's extension, as the standard one refuses to replace.
func (s sftpFS) Rename(from, to string) error {
	if _, ok := s.HasExtension("posix-rename@openssh.com"); ok {
		return s.PosixRename(from, to)
	}
	return s.Client.Rename(from, to)
}

func (s sftpFS) Owner(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*sftp.FileStat); ok {
		return fmt.Sprintf("%d:%d", stat.UID, stat.GID)
	}
	return ""
}

func (s sftpFS) Chown(name, owner string) error {
	uid, gid, err := parseOwner(owner)
	if err != nil {
		return err
	}
	return s.Client.Chown(name, uid, gid)
}

func parseOwner(owner string) (uid, gid int, err error) {
	user, group, _ := strings.Cut(owner, ":")
	uid, uidErr := strconv.Atoi(user)
	gid, gidErr := strconv.Atoi(group)
	if uidErr != nil || gidErr != nil {
		return 0, 0, fmt.Errorf("%w: SFTP takes an owner only as uid:gid, in numbers", errors.ErrUnsupported)
	}
	return uid, gid, nil
}
