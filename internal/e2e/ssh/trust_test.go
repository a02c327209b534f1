package ssh_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/ssh"
	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/internal/testhost"
)

func untrusted(t *testing.T, cfg ssh.Config) *communicator.HostKeyError {
	t.Helper()
	_, err := ssh.Dial(t.Context(), cfg)
	var refusal *communicator.HostKeyError
	require.ErrorAs(t, err, &refusal)
	return refusal
}

type memory map[string]string

func (m memory) HostKey(address string) string { return m[address] }

func (m memory) SetHostKey(address, key string) error {
	if m == nil {
		return errors.New("the store is read-only")
	}
	m[address] = key
	return nil
}

func TestHostKeyOfEachTypeIsEnoughAlone(t *testing.T) {
	h := testhost.Shared(t)
	for kind, key := range h.HostKeys {
		t.Run(kind, func(t *testing.T) {
			pinned, listed, hashed, remembered := configOf(h), configOf(h), configOf(h), configOf(h)
			pinned.HostKey = key
			name := knownhosts.Normalize(h.Addr())
			listed.HostKey, listed.KnownHosts = "", []string{writeFile(t, "known_hosts", name+" "+key+"\n")}
			hashed.HostKey, hashed.KnownHosts = "", []string{writeFile(t, "known_hosts", knownhosts.HashHostname(name)+" "+key+"\n")}
			remembered.HostKey, remembered.KnownHosts, remembered.Remember = "", []string{}, memory{h.Addr(): key}
			for _, cfg := range []ssh.Config{pinned, listed, hashed, remembered} {
				assert.Equal(t, "in", sh(t, dial(t, cfg), "echo in"))
			}
		})
	}
}

func TestHostCAOfEachTypeVouchesOnlyForTheNamedHost(t *testing.T) {
	t.Parallel()
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	require.NoError(t, err)
	h := testhost.Start(t, testhost.Options{SSHDConfig: "HostCertificate /etc/ssh/host-cert.pub"})
	for signed, raw := range map[string]crypto.Signer{"ed25519": rsaKey, "rsa": ecKey, "ecdsa": newKey(t).raw} {
		ca, err := gossh.NewSignerFromSigner(raw)
		require.NoError(t, err)
		install := func(principal string) {
			h.Root(t, "echo "+certify(t, ca, h.HostKeys[signed], gossh.HostCert, principal)+" >/etc/ssh/host-cert.pub")
		}
		install(h.Host)
		authority := "@cert-authority " + knownhosts.Normalize(h.Addr()) + " " + line(ca.PublicKey())
		cfg := configOf(h)
		// The host's own keys still do, whichever of them has the certificate.
		for _, hostKey := range []string{h.HostKeys["rsa"], h.HostKeys["ed25519"], line(ca.PublicKey()), authority} {
			cfg.HostKey = hostKey
			assert.Equal(t, "in", sh(t, dial(t, cfg), "echo in"))
		}
		cfg.HostKey, cfg.KnownHosts = "", []string{writeFile(t, "known_hosts", authority)}
		assert.Equal(t, "in", sh(t, dial(t, cfg), "echo in"))

		install("another-host")
		assert.Contains(t, untrusted(t, cfg).Expected, "principal")
		cfg.HostKey = newKey(t).public
		assert.Equal(t, "HostKey", untrusted(t, cfg).Expected)
	}
}

func TestUnknownHostIsRefusedWithTheKeyToPin(t *testing.T) {
	s := sshtest.New(t)
	t.Setenv("HOME", t.TempDir())
	cfg := inProcess(s)
	cfg.HostKey = ""
	refusal := untrusted(t, cfg)
	assert.Equal(t, s.HostKey, refusal.Key)
	assert.Regexp(t, `^unknown host key SHA256:\S+: set HostKey`, refusal.Error())
}

func TestUsersKnownHostsIsObeyedHoweverSavedAndNeverWritten(t *testing.T) {
	s := sshtest.New(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	file := filepath.Join(home, ".ssh", "known_hosts")
	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))
	cfg := inProcess(s)
	cfg.HostKey, cfg.Remember = "", memory{}
	entry := func(key string) string {
		return fmt.Sprintf("%s %s\nother.example %s\n", knownhosts.Normalize(s.Addr()), key, s.HostKey)
	}
	wrong := savedForms(t, entry(newKey(t).public))
	for form, right := range savedForms(t, entry(s.HostKey)) {
		require.NoError(t, os.WriteFile(file, []byte(wrong[form]), 0o600))
		assert.Contains(t, untrusted(t, cfg).Expected, "known_hosts", form)

		require.NoError(t, os.WriteFile(file, []byte(right), 0o600))
		dial(t, cfg)
		after, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, right, string(after), form)
	}
	assert.Empty(t, cfg.Remember)
}

func TestRevokedKeyIsRefusedEvenWhereUnknownHostsAreNot(t *testing.T) {
	s := sshtest.New(t)
	cfg := inProcess(s)
	cfg.HostKey, cfg.Remember, cfg.KnownHosts = "", memory{}, []string{writeFile(t, "known_hosts", "@revoked * "+s.HostKey)}
	assert.Contains(t, untrusted(t, cfg).Expected, "revoked")
}

func TestNamedKnownHostsFileMustExist(t *testing.T) {
	cfg := inProcess(sshtest.New(t))
	cfg.HostKey, cfg.Remember, cfg.KnownHosts = "", memory{}, []string{filepath.Join(t.TempDir(), "typo")}
	_, err := ssh.Dial(t.Context(), cfg)
	require.ErrorIs(t, err, communicator.ErrConfig)
	assert.Equal(t, 1, strings.Count(err.Error(), "typo"), err)
}

func TestTextGivenAsAKnownHostsFileIsRefusedUnquoted(t *testing.T) {
	cfg := inProcess(sshtest.New(t))
	cfg.HostKey, cfg.KnownHosts = "", []string{cfg.PrivateKey}
	_, err := ssh.Dial(t.Context(), cfg)
	require.ErrorIs(t, err, communicator.ErrConfig)
	assert.ErrorContains(t, err, "KnownHosts takes the paths of files")
	assert.NotContains(t, err.Error(), "PRIVATE KEY")
}

func TestKeyIsRememberedOnlyFromASuccessfulLogin(t *testing.T) {
	s := sshtest.New(t)
	cfg, keys := inProcess(s), memory{}
	cfg.HostKey, cfg.KnownHosts, cfg.Remember = "", []string{}, keys
	refused := cfg
	refused.PrivateKey = newKey(t).private
	_, err := ssh.Dial(t.Context(), refused)
	require.ErrorIs(t, err, communicator.ErrAuth)
	assert.Empty(t, keys)

	dial(t, cfg)
	assert.Equal(t, memory{s.Addr(): s.HostKey}, keys)
	keys[s.Addr()] = newKey(t).public
	assert.Equal(t, "the key remembered from the first login", untrusted(t, cfg).Expected)

	cfg.Remember = memory(nil)
	_, err = ssh.Dial(t.Context(), cfg)
	assert.ErrorContains(t, err, "the store is read-only")
}

func TestOddLinesOfKnownHostsNeverMakeAListedHostUnknown(t *testing.T) {
	s := sshtest.New(t)
	cfg := inProcess(s)
	name, other := fmt.Sprintf("[localhost]:%d", s.Port), newKey(t).public
	listed := func(host, line string) ssh.Config {
		odd := "old.example 1024 35 1234\n<<<<<<< HEAD\n@future x y z\ncut.example ssh-ed25519 AAAA\nother.example " + other + "\n"
		cfg.Host, cfg.HostKey, cfg.Remember, cfg.KnownHosts = host, "", memory{}, []string{writeFile(t, "known_hosts", odd+line)}
		return cfg
	}
	for _, host := range []string{"localhost", "LocalHost"} {
		for _, pattern := range []string{
			name, strings.ToUpper(name), knownhosts.HashHostname(name),
			"[localhost]:*", "*localhost*", name[:len(name)-1] + "?", "!other,[local*]:*", strings.Repeat("filler,", 10_000) + name,
		} {
			dial(t, listed(host, "\t"+pattern+"\t"+s.HostKey+" a comment of words"))
			assert.Contains(t, untrusted(t, listed(host, pattern+" "+other)).Expected, "known_hosts", "%s as %.40s", host, pattern)
		}
	}
	for _, pattern := range []string{"[localhost]:*,!*localhost*", "[elsewhere]:*", strings.Repeat("filler,", 10_000) + "x"} {
		dial(t, listed("localhost", pattern+" "+other)) // the line is not this host's
	}
	cut := name + " " + s.HostKey[:40] + "\n"
	_, err := ssh.Dial(t.Context(), listed("localhost", cut))
	require.ErrorIs(t, err, communicator.ErrConfig)
	require.ErrorContains(t, err, "damaged")
	dial(t, listed("localhost", cut+name+" "+s.HostKey))
}

func TestFingerprintPinsAKeyOfAnyType(t *testing.T) {
	h := testhost.Shared(t)
	cfg := configOf(h)
	for kind, text := range h.HostKeys {
		key, _, _, _, err := gossh.ParseAuthorizedKey([]byte(text))
		require.NoError(t, err)
		cfg.HostKey = gossh.FingerprintSHA256(key) + "\r\n"
		assert.Equal(t, "in", sh(t, dial(t, cfg), "echo in"), kind)
	}
	cfg.HostKey = gossh.FingerprintSHA256(newKey(t).signer.PublicKey())
	refusal := untrusted(t, cfg)
	assert.Equal(t, h.HostKey, refusal.Key)
	cfg.HostKey = refusal.Fingerprint
	dial(t, cfg)
	cfg.HostKey = refusal.Fingerprint[:20]
	assert.ErrorContains(t, cfg.Validate(), "a whole")
}

func TestEveryHostKeyErrorNamesItsWayOut(t *testing.T) {
	s, other := sshtest.New(t), newKey(t).public
	name := knownhosts.Normalize(s.Addr())
	stale := writeFile(t, "known_hosts", name+" "+other)
	for remedy, cfg := range map[string]ssh.Config{
		"set HostKey to":          {KnownHosts: []string{}},
		"put it in HostKey":       {HostKey: other},
		"the store in Remember":   {KnownHosts: []string{}, Remember: memory{s.Addr(): other}},
		"give the host a new key": {KnownHosts: []string{writeFile(t, "known_hosts", "@revoked * "+s.HostKey)}},

		fmt.Sprintf("ssh-keygen -f %q -R %q", stale, name): {KnownHosts: []string{stale}},
	} {
		cfg.Host, cfg.Port, cfg.User = s.Host, s.Port, s.User
		_, err := ssh.Dial(t.Context(), cfg)
		require.ErrorAs(t, err, new(*communicator.HostKeyError))
		assert.ErrorContains(t, err, remedy)
	}
}
