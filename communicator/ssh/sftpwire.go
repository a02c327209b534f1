package ssh

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/pkg/sftp"
	gossh "golang.org/x/crypto/ssh"
)

// copyData is the extension by which OpenSSH 9.0 and later copy within the host.
const copyData = "copy-data"

// The parts of SFTP version 3 that our own requests need.
const (
	sftpOpen     = 3
	sftpClose    = 4
	sftpFsetstat = 10
	sftpMkdir    = 14
	sftpStatus   = 101
	sftpHandle   = 102
	sftpExtended = 200

	sftpForReading = 1
	sftpForWriting = 2
	sftpHasSize    = 1
	sftpHasMode    = 4

	sftpHeader   = 9       // length, type and request id
	firstOwnID   = 1 << 31 // pkg/sftp counts up from 1
	maxOwnAnswer = 64 << 10
)

// sftpWire is the stream of an SFTP session. It slips requests of our own
// between those of pkg/sftp, which can send neither a copy nor a new directory's mode.
type sftpWire struct {
	requests io.WriteCloser
	turn     sync.Mutex // held while a packet is being written
	unsent   int        // bytes of pkg/sftp's present packet

	ended chan struct{}
	end   func()

	mu      sync.Mutex
	nextID  uint32
	waiting map[uint32]chan sftpPacket
}

type sftpPacket struct {
	kind byte
	body []byte
}

func newSFTPWire(requests io.WriteCloser) *sftpWire {
	w := &sftpWire{requests: requests, ended: make(chan struct{}), nextID: firstOwnID, waiting: map[uint32]chan sftpPacket{}}
	w.end = sync.OnceFunc(func() { close(w.ended) })
	return w
}

// Write takes pkg/sftp's packets, one at a time but each in several calls.
func (w *sftpWire) Write(p []byte) (int, error) {
	if w.unsent == 0 {
		w.turn.Lock()
		w.unsent = 4 + int(binary.BigEndian.Uint32(p))
	}
	n, err := w.requests.Write(p)
	w.unsent -= n
	if w.unsent == 0 || err != nil {
		w.unsent = 0
		w.turn.Unlock()
	}
	return n, err
}

func (w *sftpWire) Close() error { return w.requests.Close() }

// sortReplies keeps the replies to our own requests, and passes the others on.
func (w *sftpWire) sortReplies(replies io.Reader, others io.Writer) error {
	defer w.end()
	header, buf := make([]byte, sftpHeader), make([]byte, 32<<10)
	for {
		if _, err := io.ReadFull(replies, header); err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(header)) + 4 - sftpHeader
		id := binary.BigEndian.Uint32(header[5:])
		w.mu.Lock()
		waiter := w.waiting[id]
		delete(w.waiting, id)
		w.mu.Unlock()

		if waiter == nil {
			packet := io.LimitReader(io.MultiReader(bytes.NewReader(header), replies), sftpHeader+size)
			if _, err := io.CopyBuffer(others, packet, buf); err != nil {
				return err
			}
			continue
		}
		body, err := io.ReadAll(io.LimitReader(replies, min(size, maxOwnAnswer)))
		if err != nil {
			return err
		}
		waiter <- sftpPacket{header[4], body}
	}
}

// ask sends requests in one write, and returns their replies.
func (w *sftpWire) ask(requests ...sftpPacket) ([]sftpPacket, error) {
	var data []byte
	var waiters []chan sftpPacket
	w.mu.Lock()
	for _, request := range requests {
		waiter := make(chan sftpPacket, 1)
		waiters = append(waiters, waiter)
		w.nextID++
		w.waiting[w.nextID] = waiter
		data = binary.BigEndian.AppendUint32(data, uint32(sftpHeader-4+len(request.body)))
		data = binary.BigEndian.AppendUint32(append(data, request.kind), w.nextID)
		data = append(data, request.body...)
	}
	w.mu.Unlock()

	w.turn.Lock()
	_, err := w.requests.Write(data)
	w.turn.Unlock()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sftp.ErrSSHFxConnectionLost, err)
	}
	var replies []sftpPacket
	for _, waiter := range waiters {
		select {
		case reply := <-waiter:
			replies = append(replies, reply)
		case <-w.ended:
			return nil, sftp.ErrSSHFxConnectionLost
		}
	}
	return replies, nil
}

// err returns the failure that a reply states, if any.
func (p sftpPacket) err() error {
	var status struct {
		Code uint32
		Rest []byte `ssh:"rest"`
	}
	if p.kind != sftpStatus {
		return nil
	}
	if err := gossh.Unmarshal(p.body, &status); err != nil {
		return err
	}
	switch status.Code {
	case uint32(sftp.ErrSSHFxOk):
		return nil
	case uint32(sftp.ErrSSHFxNoSuchFile):
		return fs.ErrNotExist
	case uint32(sftp.ErrSSHFxPermissionDenied):
		return fs.ErrPermission
	}
	return fmt.Errorf("the host failed to write (SFTP status %d): the disk may be full or read-only", status.Code)
}

func (w *sftpWire) mkdir(name string, perm fs.FileMode) error {
	replies, err := w.ask(sftpPacket{sftpMkdir, gossh.Marshal(struct {
		Name             string
		Attributes, Mode uint32
	}{name, sftpHasMode, uint32(perm)})})
	if err != nil {
		return err
	}
	return replies[0].err()
}

// open returns a handle, as the protocol spells it.
func (w *sftpWire) open(name string, flags uint32) ([]byte, error) {
	replies, err := w.ask(sftpPacket{sftpOpen, gossh.Marshal(struct {
		Name              string
		Flags, Attributes uint32
	}{Name: name, Flags: flags})})
	if err != nil {
		return nil, err
	}
	if replies[0].kind != sftpHandle {
		return nil, cmp.Or(replies[0].err(), errors.New("the host opened no file"))
	}
	return replies[0].body, nil
}

// copyFile makes the existing file to hold the size bytes of from. All that
// changes it goes in one small write, which the host gets whole or not at all.
func (w *sftpWire) copyFile(to, from string, size int64) error {
	source, err := w.open(from, sftpForReading)
	if err != nil {
		return err
	}
	target, err := w.open(to, sftpForWriting)
	if err != nil {
		_, _ = w.ask(sftpPacket{sftpClose, source})
		return err
	}
	copyAll := gossh.Marshal(struct{ Name string }{copyData})
	copyAll = append(copyAll, source...)
	copyAll = binary.BigEndian.AppendUint64(copyAll, 0) // from the start
	copyAll = binary.BigEndian.AppendUint64(copyAll, 0) // to the end
	copyAll = append(copyAll, target...)
	copyAll = binary.BigEndian.AppendUint64(copyAll, 0)
	setSize := binary.BigEndian.AppendUint32(append([]byte(nil), target...), sftpHasSize)
	setSize = binary.BigEndian.AppendUint64(setSize, uint64(size))

	replies, err := w.ask(
		sftpPacket{sftpExtended, copyAll}, sftpPacket{sftpFsetstat, setSize},
		sftpPacket{sftpClose, target}, sftpPacket{sftpClose, source})
	for _, reply := range replies {
		if err == nil {
			err = reply.err()
		}
	}
	return err
}
