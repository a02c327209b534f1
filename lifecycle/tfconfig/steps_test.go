package tfconfig_test

import (
	"context"
	"encoding/pem"
	"io/fs"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/provisioner"
)

// prepared returns the steps of the first resource as they would run, and runs none.
func (p *project) prepared() (steps []lifecycle.Step) {
	g, err := p.graph()
	require.NoError(p.t, err)
	for i, step := range g.Resources[0].Steps {
		g.Resources[0].Steps[i].Prepare = func(s lifecycle.Scope, out *lifecycle.Step) error {
			err := step.Prepare(s, out)
			steps = append(steps, *out)
			*out = step
			out.Prepare = nil
			out.Provisioner = provisioner.Func(func(context.Context, provisioner.Target) error { return nil })
			return err
		}
	}
	_, err = g.Apply(p.t.Context(), lifecycle.Options{})
	require.NoError(p.t, err)
	return steps
}

// unset names the fields that are zero in all the structs, so that a new
// field without an argument fails a test.
func unset[T any](all ...T) (names []string) {
	kind := reflect.ValueOf(all[0]).Type()
	for i := range kind.NumField() {
		zero := true
		for _, v := range all {
			zero = zero && reflect.ValueOf(v).Field(i).IsZero()
		}
		if zero {
			names = append(names, kind.Field(i).Name)
		}
	}
	return names
}

func TestEveryConnectionArgumentReachesItsFieldAtBothLevels(t *testing.T) {
	p := newProject(t, data("a", `
		connection {
			type = "ssh"
			host = "h"
			port = "2222"
			user = "u"
			password = "pw"
			timeout = "90s"
			script_path = "/s"
			target_platform = "windows"
			private_key = "key"
			passphrase = "phrase"
			certificate = "cert"
			agent = true
			agent_identity = "me"
			host_key = "hk"
			known_hosts = ["kh"]
			sudo_password = "sudo"
			keep_alive = "1s"
			keep_alive_misses = 4
			ssh_config = "config"
			agent_socket = "sock"
			identities_only = true
			host_key_alias = "alias"
			strict_host_key = true
			raw = true
			ciphers = ["c"]
			key_exchanges = ["k"]
			macs = ["m"]
			host_key_algorithms = ["a"]
			bastion_ciphers = ["bc"]
			bastion_host = "b"
			bastion_port = 23
			bastion_user = "bu"
			bastion_password = "bpw"
			bastion_private_key = "bkey"
			bastion_passphrase = "bphrase"
			bastion_certificate = "bcert"
			bastion_host_key = "bhk"
			proxy_scheme = "socks5"
			proxy_host = "p"
			proxy_port = 1080
			proxy_user_name = "pu"
			proxy_user_password = "ppw"
			proxy_cacert = "pca"
		}
		provisioner "reboot" {}`, block(`provisioner "reboot"`, `connection {
			type = "winrm"
			port = null
			agent = false
			https = true
			insecure = true
			use_ntlm = false
			cacert = "ca"
			tls_server_name = "name"
			client_cert = "cc"
			client_key = "ck"
			allow_unencrypted = true
			bastion_host = ""
			bastions = [{ host = "one" }, { host = "two", user = "u2", macs = ["m2"] }]
			proxy_host = null
			proxy_command = "nc %h %p"
		}`), block(`provisioner "reboot"`, block("connection", "agent = null", "use_ntlm = true", "https = true")),
		block(`provisioner "reboot"`, block("connection", `type = "exec"`, `command = ["docker", "exec"]`)),
		block(`provisioner "reboot"`, `connection {
			type = "winrm"
			use_ntlm = false
			kerberos_kdcs = ["kdc"]
			kerberos_realm = "R"
			kerberos_keytab = "keytab"
			kerberos_ticket_cache = "cache"
			kerberos_spn = "HTTP/h"
			kerberos_trusted_realms = { S = ["kdc2"] }
		}`)))
	first := connection.Config{
		Type: connection.SSH, Host: "h", Port: 2222, User: "u", Password: "pw", Timeout: 90 * time.Second, ScriptPath: "/s",
		TargetPlatform: communicator.Windows, PrivateKey: "key", Passphrase: "phrase", Certificate: "cert",
		ForwardAgent: true, AgentIdentity: "me", HostKey: "hk", KnownHosts: []string{filepath.Join(p.dir, "kh")}, SudoPassword: "sudo",
		KeepAlive: time.Second, KeepAliveMisses: 4, SSHConfig: filepath.Join(p.dir, "config"),
		AgentSocket: filepath.Join(p.dir, "sock"), IdentitiesOnly: true, HostKeyAlias: "alias", StrictHostKey: true, Raw: true,
		Algorithms: connection.Algorithms{Ciphers: []string{"c"}, KeyExchanges: []string{"k"}, MACs: []string{"m"}, HostKeys: []string{"a"}},
		Bastions: []connection.Config{{
			Host: "b", Port: 23, User: "bu", Password: "bpw", PrivateKey: "bkey", Passphrase: "bphrase", Certificate: "bcert", HostKey: "bhk",
			Algorithms: connection.Algorithms{Ciphers: []string{"bc"}},
		}},
		Proxy: connection.Proxy{Scheme: "socks5", Host: "p", Port: 1080, User: "pu", Password: "ppw", CACert: "pca"},
	}
	second := first.Merge(connection.Config{
		Type: connection.WinRM, NoAgent: true, HTTPS: true, Insecure: true, UseBasic: true, CACert: "ca", TLSServerName: "name",
		ClientCert: "cc", ClientKey: "ck", AllowUnencrypted: true, ProxyCommand: "nc %h %p",
		Bastions: []connection.Config{{Host: "one"}, {Host: "two", User: "u2", Algorithms: connection.Algorithms{MACs: []string{"m2"}}}},
	})
	second.Port, second.ForwardAgent, second.Proxy = 0, false, connection.Proxy{}
	third := first
	third.ForwardAgent = false

	fourth := first.Merge(connection.Config{Type: connection.Exec, Command: []string{"docker", "exec"}})
	fifth := first.Merge(connection.Config{Type: connection.WinRM, Kerberos: &connection.Kerberos{
		KDCs: []string{"kdc"}, Realm: "R", Keytab: filepath.Join(p.dir, "keytab"), TicketCache: filepath.Join(p.dir, "cache"),
		SPN: "HTTP/h", TrustedRealms: map[string][]string{"S": {"kdc2"}},
	}})

	steps := p.prepared()
	all := []connection.Config{first, second, third, fourth, fifth}
	for i, want := range all {
		assert.Equal(t, want, steps[i].Connection)
	}
	assert.ElementsMatch(t, []string{"Driver", "Prompt", "Dialer", "Remember", "Pool", "OnAttempt", "Logger"}, unset(all...))
	assert.Empty(t, unset(first.Algorithms))
	assert.Empty(t, unset(*fifth.Kerberos))
	assert.Empty(t, unset(first.Proxy))
}

func TestEveryProvisionerArgumentReachesItsField(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	p := newProject(t, data("a", `
		connection { host = "h" }
		provisioner "local-exec" {
			command = "c"
			interpreter = ["i"]
			working_dir = "w"
			environment = { A = 1, B = null }
			quiet = true
			exit_codes = [2]

			name = "mine"
			on_failure = continue
			timeout = "1m"
			retries = 2
			retry_delay = "3s"
			creates = "made"
			unless = "test"
			capture = "out"
			sensitive = true
			new_login = true
			new_host_key = true
			hide_output = true
		}
		provisioner "remote-exec" {
			scripts = ["s"]
			interpreter = ["i"]
			args = [1]
			environment = { A = "a" }
			working_dir = "w"
			sudo = true
			pty = true
			exit_codes = [3010]
			run_as = "u"
		}
		provisioner "file" {
			source = "app/"
			destination = "d"
			mode = "4750"
			owner = "o"
			sudo = true
			exclude = [".git"]
			run_as = "u"
			delete = true
		}
		provisioner "fetch" {
			source = "s"
			destination = "d/"
			run_as = "u"
			exclude = ["*.gz"]
			sudo = true
		}
		provisioner "reboot" {
			command = "c"
			sudo = true
			timeout = "1h"
			boot_id = "b"
		}
		provisioner "cloud-init" {
			timeout = "1h"
			allow_degraded = true
			allow_absent = true
			sudo = true
		}
		provisioner "wait" {
			url = "https://localhost/"
			status = [401]
			socket = "/run/s"
			insecure = true
			timeout = "1h"
			interval = "2s"
		}
		provisioner "wait" {
			command = "c"
			sudo = true
			run_as = "u"
		}
		provisioner "wait" { address = "localhost:1" }
		provisioner "wait" {
			url = "https://localhost/"
			cacert = file("ca")
		}`), "ca", certificate)
	local := func(name string) string { return p.dir + string(filepath.Separator) + name }
	steps := p.prepared()
	var missing []string
	for i, want := range []provisioner.Provisioner{
		provisioner.LocalExec{
			Command: "c", Interpreter: []string{"i"}, WorkingDir: local("w"), Environment: map[string]string{"A": "1"}, Quiet: true, ExitCodes: []int64{2},
		},
		provisioner.RemoteExec{
			Scripts: []string{local("s")}, Interpreter: []string{"i"}, Args: []string{"1"}, Environment: map[string]string{"A": "a"},
			WorkingDir: "w", Sudo: true, PTY: true, ExitCodes: []int64{3010}, User: "u",
		},
		provisioner.File{Source: local("app/"), Destination: "d", Mode: fs.ModeSetuid | 0o750, Owner: "o", Sudo: true, Exclude: []string{".git"}, User: "u", Delete: true},
		provisioner.Fetch{Source: "s", Destination: local("d/"), Sudo: true, User: "u", Exclude: []string{"*.gz"}},
		provisioner.Reboot{Command: "c", Sudo: true, Timeout: time.Hour, BootID: "b"},
		provisioner.CloudInit{Timeout: time.Hour, AllowDegraded: true, AllowAbsent: true, Sudo: true},
	} {
		assert.Equal(t, want, steps[i].Provisioner)
		missing = append(missing, unset(want)...)
	}
	assert.Equal(t, []string{"Inline", "Script", "FS", "FS", "Content"}, missing)

	waits := []provisioner.Wait{
		{URL: "https://localhost/", Status: []int{401}, Socket: "/run/s", Insecure: true, Timeout: time.Hour, Interval: 2 * time.Second},
		{Command: "c", Sudo: true, User: "u"},
		{Address: "localhost:1"},
		{URL: "https://localhost/", CACert: certificate},
	}
	for i, want := range waits {
		assert.Equal(t, want, steps[6+i].Provisioner)
		assert.Zero(t, steps[6+i].Timeout)
	}
	assert.Empty(t, unset(waits...))

	got := steps[0]
	assert.Equal(t, []string{"When", "Always", "IfChanged", "Prepare", "Settings"}, unset(got))
	got.Provisioner, got.Revision = nil, ""
	assert.Equal(t, lifecycle.Step{
		Name: "mine", OnFailure: lifecycle.Continue, Timeout: time.Minute, Retries: 2, RetryDelay: 3 * time.Second,
		Creates: "made", Unless: "test", Capture: "out", Secret: true, NewLogin: true, NewHostKey: true, HideOutput: true,
		Connection: connection.Config{Host: "h"},
	}, got)
}
