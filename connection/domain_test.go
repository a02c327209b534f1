package connection_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/internal/testhost/testconn"
)

// domain is an SSH server that stands for many hosts, and counts the passwords
// that they refuse. It accepts "right", but not through a connection to a host
// called "unjoined". One called "dead…" never answers.
type domain struct {
	listener net.Listener
	hostKey  string
	pool     connection.Pool
	refused  atomic.Int32
	unjoined sync.Map // the client addresses of such connections
}

func newDomain(t *testing.T) *domain {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := gossh.NewSignerFromKey(key)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	d := &domain{listener: listener, hostKey: string(gossh.MarshalAuthorizedKey(signer.PublicKey()))}
	server := &gossh.ServerConfig{PasswordCallback: d.check}
	server.AddHostKey(signer)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				if _, _, requests, err := gossh.NewServerConn(conn, server); err == nil {
					gossh.DiscardRequests(requests)
				}
			})
		}
	})
	t.Cleanup(func() {
		assert.NoError(t, errors.Join(d.pool.Close(), listener.Close()))
		serving.Wait()
	})
	return d
}

func (d *domain) check(conn gossh.ConnMetadata, password []byte) (*gossh.Permissions, error) {
	unjoined, _ := d.unjoined.Load(conn.RemoteAddr().String())
	if string(password) != "right" || unjoined == true {
		d.refused.Add(1)
		return nil, errors.New("wrong password")
	}
	return &gossh.Permissions{}, nil
}

func (d *domain) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "dead") {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, d.listener.Addr().String())
	if err == nil {
		d.unjoined.Store(conn.LocalAddr().String(), strings.HasPrefix(address, "unjoined"))
	}
	return conn, err
}

func (d *domain) open(t *testing.T, host, user, password string, timeout time.Duration) *connection.Conn {
	return testconn.Open(t, connection.Config{
		Host: host, User: user, Password: password, Timeout: timeout,
		HostKey: d.hostKey, NoAgent: true, Dialer: d, Pool: &d.pool,
	})
}

func TestWrongPasswordOnManyHostsDoesNotLockADomainsUser(t *testing.T) {
	t.Parallel()
	for _, user := range []string{`CORP\deploy`, "deploy@corp.example"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			d := newDomain(t)
			var logins sync.WaitGroup
			for i := range 25 {
				conn := d.open(t, fmt.Sprint("web", i), user, "wrong", 5*time.Second)
				logins.Go(func() { assert.ErrorIs(t, conn.Connect(t.Context()), communicator.ErrAuth) })
			}
			logins.Wait()
			assert.Positive(t, d.refused.Load())
			assert.Less(t, d.refused.Load(), int32(10))
		})
	}
}

func TestLocalUserIsTriedOnEachHost(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	var logins sync.WaitGroup
	for i := range 12 {
		conn := d.open(t, fmt.Sprint("web", i), `.\deploy`, "wrong", 5*time.Second)
		logins.Go(func() { assert.ErrorIs(t, conn.Connect(t.Context()), communicator.ErrAuth) })
	}
	logins.Wait()
	assert.GreaterOrEqual(t, d.refused.Load(), int32(12))
}

func TestDeadHostsDoNotHoldUpADomainsUser(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	ctx, cancel := context.WithCancel(t.Context())
	var logins sync.WaitGroup
	for i := range 5 {
		conn := d.open(t, fmt.Sprint("dead", i), `CORP\deploy`, "right", time.Hour)
		logins.Go(func() { assert.ErrorIs(t, conn.Connect(ctx), context.Canceled) })
	}
	for i := range 5 {
		assert.NoError(t, d.open(t, fmt.Sprint("web", i), `CORP\deploy`, "right", 20*time.Second).Connect(ctx))
	}
	cancel()
	logins.Wait()
}

func TestHostOutsideTheDomainDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	// With so long a wait, its next try is more than a minute away.
	unjoined := d.open(t, "unjoined", `CORP\deploy`, "right", time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	var logins sync.WaitGroup
	defer logins.Wait()
	defer cancel()
	logins.Go(func() { assert.ErrorIs(t, unjoined.Connect(ctx), context.Canceled) })
	require.Eventually(t, func() bool { return d.refused.Load() > 0 }, time.Minute, 10*time.Millisecond)
	assert.NoError(t, d.open(t, "web", `CORP\deploy`, "right", 30*time.Second).Connect(ctx))
}
