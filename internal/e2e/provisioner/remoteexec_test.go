package provisioner_test

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/sshtest"
	"github.com/purvey/purvey/internal/testhost"
	"github.com/purvey/purvey/internal/testhost/testconn"
	"github.com/purvey/purvey/provisioner"
)

// An inlineCase is a list and what comes of it. failsAt 0 means success.
type inlineCase struct {
	entries []string
	stdout  string
	failsAt int
	status  int64
}

func (tc inlineCase) check(t *testing.T, o outcome, name string) {
	t.Helper()
	assert.Equal(t, tc.stdout, o.stdout, name)
	assert.Empty(t, o.stderr, name)
	failure, failed := errors.AsType[*provisioner.InlineError](o.err)
	if !failed {
		assert.NoError(t, o.err, name)
		assert.Zero(t, tc.failsAt, name)
		return
	}
	assert.Equal(t, tc.failsAt, failure.Entry, name)
	assert.Equal(t, tc.status, failure.Err.Code, name)
}

var inlineCases = map[string]inlineCase{
	"one shell":          {[]string{"A=1", "cd /etc", "echo $A $PWD", "false", "echo late"}, "1 /etc\n", 4, 1},
	"what set -e misses": {[]string{"cd gone 2>/dev/null && echo made || (exit 9)", "echo late"}, "", 1, 9},
	"and-list":           {[]string{"echo a", "false && echo b", "echo late"}, "a\n", 2, 1},
	"negation":           {[]string{"! true", "echo late"}, "", 1, 1},
	"last of an entry":   {[]string{"false; echo a", "false\necho b", "false || true"}, "a\nb\n", 0, 0},
	"own set -e":         {[]string{"set -eu", "false; echo late"}, "", 2, 1},
	"exit":               {[]string{"echo a", "exit 0", "echo late"}, "a\n", 0, 0},
	"exec":               {[]string{"true", "exec sh -c 'exit 4'"}, "", 2, 4},
	"loop":               {[]string{"for i in 1 2; do", "false", "echo $i", "done", "(exit 3)"}, "1\n2\n", 5, 3},
	"failing construct":  {[]string{"true", "if true; then", "false", "fi", "echo late"}, "", 2, 1},
	"case":               {[]string{"case x in", "x) echo a;;", "esac"}, "a\n", 0, 0},
	"function":           {[]string{"f() {", "echo $1; return 5", "}", "f a", "echo late"}, "a\n", 4, 5},
	"here-document":      {[]string{"cat <<'END'", "false", "", "it's", "END", "echo b"}, "false\n\nit's\nb\n", 0, 0},
	"whole document":     {[]string{"cat <<END\na\nEND\n", "false"}, "a\n", 2, 1},
	"open quote":         {[]string{"echo 'a", "b'", "echo c"}, "a\nb\nc\n", 0, 0},
	"continuation":       {[]string{`echo a \`, "b", "echo c |", "tr c d", "true &&", "echo e"}, "a b\nd\ne\n", 0, 0},
	"comments and gaps":  {[]string{"", "# it's a note", "echo a # too", " ", "false"}, "a\n", 5, 1},
	"comment with a \\":  {[]string{`echo '#' \`, "a", `false # in C:\`, "echo late"}, "# a\n", 3, 1},
	"background":         {[]string{"echo a &", "wait", "echo b;"}, "a\nb\n", 0, 0},
	"redirected":         {[]string{"exec 2>/dev/null 9>/dev/null", "echo a >&9", "false"}, "", 3, 1},
	"our descriptor":     {[]string{"exec 7>/dev/null 6>/dev/null", "echo a >&7", "false"}, "", 3, 1},
	"exit trap":          {[]string{"trap 'echo bye' EXIT", "false", "echo late"}, "bye\n", 2, 1},
	"CRLF":               {[]string{"echo a\r\necho b\r\n", "echo c\r"}, "a\nb\nc\n", 0, 0},

	"false guard":           {[]string{"[ -e /gone ] && exit 0", "test -e /gone 2>&1 && exit 7", "! [ -e / ] && exit 8", "echo a"}, "a\n", 0, 0},
	"true guard":            {[]string{"[ -e / ] && exit 0", "echo late"}, "", 0, 0},
	"guarded failure":       {[]string{"[ -e /gone ] && exit", "[ -e / ] && false", "echo late"}, "", 2, 1},
	"last guard":            {[]string{"echo a", "[ -e /gone ] && echo b", "# done"}, "a\n", 2, 1},
	"guards in a row":       {[]string{"true && [ a ] &&", "[ '' ] && echo a", "[ '' ] || [ '' ] && echo b", "echo c"}, "c\n", 0, 0},
	"before a guard":        {[]string{"false && [ '' ] && echo a", "echo late"}, "", 1, 1},
	"after a guard":         {[]string{"[ '' ] && echo a || false", "echo late"}, "", 1, 1},
	"guard, then more":      {[]string{"[ '' ] && echo a; false", "echo late"}, "", 1, 1},
	"faulty guard":          {[]string{"[ 1 -is 1 ] 2>/dev/null && echo a", "echo late"}, "", 1, 2},
	"guard's status":        {[]string{"set -eu", "[ '' ] && echo a", "echo $?"}, "1\n", 0, 0},
	"guard in a branch":     {[]string{"if true; then", "case a in a) [ '' ] && echo a;; esac", "fi", "echo b"}, "b\n", 0, 0},
	"guard in a loop":       {[]string{"for i in a ''; do", `[ "$i" ] && echo $i`, "done", "echo b"}, "a\nb\n", 0, 0},
	"guard of a past round": {[]string{"for i in '' a; do", `[ "$i" ] && false`, "done", "echo late"}, "", 1, 1},
	"guard after odd bytes": {[]string{": caf\xe9 é 'a[b.c]' # \\", ":\n: \r\n[ '' \\\n] && echo a", "echo b"}, "b\n", 0, 0},
	"set +e":                {[]string{"set +e", "false", "echo $?", "(exit 3)", "eval 'echo $''?'"}, "1\n3\n", 0, 0},
	"set -e again":          {[]string{"set +o errexit", "false", "set -eu", "false && true", "echo late"}, "", 4, 1},
	"set +e at the end":     {[]string{"set +eu", "false", "(exit 3)"}, "", 3, 3},
	"set +e not run":        {[]string{"if false; then set +e; fi", "(set +e); set -- +e; echo set +e", "false", "echo late"}, "set +e\n", 3, 1},
	"set -e out of sight":   {[]string{"set +e", "eval 'set -e'", "false && true", "echo late"}, "", 3, 1},
	"set +e in a function":  {[]string{"f() { set +e; }", "f", "false", "echo a"}, "a\n", 0, 0},

	"nothing":     {[]string{}, "", 0, 0},
	"not a shell": {[]string{"#!/bin/cat", "false", "it's"}, "#!/bin/cat\nfalse\nit's\n", 0, 0},
}

func TestInlineSharesOneShellAndStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	for name, host := range map[string]func(*testing.T) communicator.Communicator{
		"in process": func(t *testing.T) communicator.Communicator { return testconn.Open(t, sshtest.New(t).Config()) },
		"OpenSSH":    func(t *testing.T) communicator.Communicator { return testconn.Open(t, testhost.Shared(t).Config()) },
		"BusyBox": func(t *testing.T) communicator.Communicator {
			return testconn.Open(t, testhost.Start(t, testhost.Options{Dropbear: true}).Config())
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := host(t)
			for name, tc := range inlineCases {
				for _, pty := range []bool{false, true} {
					tc.check(t, provision(t, c, provisioner.RemoteExec{Inline: tc.entries, PTY: pty}), name)
				}
			}
		})
	}
}

func TestInlineKeepsTheLockThatASourcedFileTakes(t *testing.T) {
	h := testhost.Shared(t)
	dir := h.TempDir(t)
	h.Root(t, "echo 'exec 9>lock; flock 9' >"+dir+"/lib.sh")
	o := provision(t, testconn.Open(t, h.Config()), inline("cd "+dir, ". ./lib.sh", "flock -n lock echo free || echo held"))
	require.NoError(t, o.err)
	assert.Equal(t, "held\n", o.stdout)
}

func TestInlineStopsUnderOtherShellsToo(t *testing.T) {
	c := testconn.Open(t, testhost.Shared(t).Config())
	for _, p := range []provisioner.RemoteExec{
		inline("#!/usr/bin/env bash", "a=(x y)", "[[ ${a[1]} == z ]]", "echo late"),
		inline("#!/bin/bash -x\nset -o pipefail", "true", "false | cat", "echo late"),
		{Interpreter: []string{"zsh"}, Inline: []string{"a=(x y)", "true", "[[ $a[1] == z ]]", "echo late"}},
	} {
		o := provision(t, c, p)
		assert.ErrorContains(t, o.err, "inline entry 3: exit status 1")
		assert.Empty(t, o.stdout)
		assert.NotContains(t, o.stderr, "purvey_status")
	}
}

func TestInlineRulesHoldInEveryShell(t *testing.T) {
	t.Parallel()
	c := testconn.Open(t, testhost.Start(t, testhost.Options{OtherTools: true}).Config())
	for _, shell := range []string{"bash", "zsh", "mksh", "ksh93"} {
		for name, tc := range inlineCases {
			if name != "not a shell" {
				tc.check(t, provision(t, c, provisioner.RemoteExec{Inline: tc.entries, Interpreter: []string{shell}}), shell+": "+name)
			}
		}
	}
}

func TestInlineStopsBehindAWrapper(t *testing.T) {
	h := testhost.Shared(t)
	c := testconn.Open(t, h.Config())
	for _, interpreter := range []string{
		"sudo bash", "sudo -E -u root /bin/bash -o pipefail", "sudo runuser -u root -- sh", "nice -n 5 dash", "timeout -k 1 60 bash",
		"flock -w 60 " + h.TempDir(t) + "/lock bash", "env A=1 nice timeout 60 zsh", "sudo setpriv --no-new-privs bash -u",
		"sudo", "sudo -Hu root", "timeout 60", "sudo su - root",
	} {
		o := provision(t, c, provisioner.RemoteExec{Inline: []string{"false", "true"}, Interpreter: strings.Fields(interpreter)})
		assert.ErrorContains(t, o.err, "inline entry 1: exit status 1", interpreter)
	}
	for _, interpreter := range []string{"sudo cat", "sudo -H cat", "env -u bash cat", "timeout 60 cat"} {
		p := provisioner.RemoteExec{Inline: []string{"false", "it's"}, Interpreter: strings.Fields(interpreter)}
		assert.Equal(t, "false\nit's\n", succeed(t, c, p), interpreter)
	}
}

func TestStoppedListSaysHowToGoOn(t *testing.T) {
	c := testconn.Open(t, sshtest.New(t).Config())
	assert.EqualError(t, provision(t, c, inline("grep -q x /dev/null", "true")).err,
		`inline entry 1: exit status 1 (the list stopped there; add "|| true" to an entry that may fail)`)
	for _, meant := range [][]string{{"false"}, {"test -e /gone", "true"}, {"false || exit 1", "true"}} {
		assert.EqualError(t, provision(t, c, inline(meant...)).err, "inline entry 1: exit status 1")
	}
}

func TestArgsStartAtOneWhateverTheInterpreter(t *testing.T) {
	c := testconn.Open(t, sshtest.New(t).Config())
	for _, interpreter := range []string{"", "bash", "bash -c", "/bin/sh -ec"} {
		p := provisioner.RemoteExec{Inline: []string{`echo "$1,$2"`}, Interpreter: strings.Fields(interpreter), Args: []string{"a b", "c"}}
		assert.Equal(t, "a b,c\n", succeed(t, c, p), interpreter)
	}
}

func TestCommandsRunAsTheGivenUser(t *testing.T) {
	c := testconn.Open(t, testhost.Shared(t).Config())
	assert.Equal(t, "nobody\n", succeed(t, c, provisioner.RemoteExec{Inline: []string{"id -un"}, User: "nobody"}))
	succeed(t, c, provisioner.Wait{Command: `[ "$(id -un)" = nobody ]`, User: "nobody", Timeout: time.Minute})
}

const applianceSetup = `cat >/bin/appliance <<'END'
#!/bin/sh
echo "$2" >>/tmp/requests
case $2 in
"show version") echo "it's 7.1" ;;
"describe it's (new)") exit 2 ;;
*) echo "unknown command" >&2; exit 1 ;;
esac
END
chmod 755 /bin/appliance; usermod -s /bin/appliance "$LOGIN"`

func TestRawConnectionGetsEachEntryAsWritten(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Setup: applianceSetup})
	cfg := h.Config()
	cfg.Raw = true
	c := testconn.Open(t, cfg)

	p := inline("show version", "", "describe it's (new)", "reload", "show version")
	p.ExitCodes = []int64{2}
	o := provision(t, c, p)
	assert.EqualError(t, o.err, "inline entry 4: exit status 1: unknown command")
	assert.Equal(t, "it's 7.1\n", o.stdout)
	p.Sudo = true
	assert.ErrorIs(t, provision(t, c, p).err, errors.ErrUnsupported)
	assert.ErrorIs(t, provision(t, c, provisioner.RemoteExec{Script: testconn.WriteFile(t, "s", "reload")}).err, errors.ErrUnsupported)
	assert.Equal(t, "show version\ndescribe it's (new)\nreload", h.Root(t, "cat /tmp/requests"))
}

func TestInlineErrorEndsWithWhatTheCommandSaid(t *testing.T) {
	o := provision(t, testconn.Open(t, sshtest.New(t).Config()), inline("printf early >&2", "echo >&2; echo E: no such package >&2; exit 100"))
	require.EqualError(t, o.err, "inline entry 2: exit status 100: E: no such package")
	assert.Equal(t, "early\nE: no such package\n", o.stderr)
}

func TestInlineThatIsNotShellRunsNothing(t *testing.T) {
	o := provision(t, testconn.Open(t, sshtest.New(t).Config()), inline("echo ran", "if true; then", "echo hunter2"))
	assert.ErrorContains(t, o.err, "inline entry 2 is not valid shell")
	assert.NotContains(t, o.err.Error(), "hunter2")
	assert.Empty(t, o.stdout)
}

func TestAcceptedExitCodesLetTheRestRun(t *testing.T) {
	c := testconn.Open(t, sshtest.New(t).Config())
	o := provision(t, c, provisioner.RemoteExec{Inline: []string{"(exit 2)", "echo a", "(exit 3)", "echo late"}, ExitCodes: []int64{2}})
	assert.ErrorContains(t, o.err, "entry 3: exit status 3")
	assert.Equal(t, "a\n", o.stdout)
	scripts := []string{testconn.WriteFile(t, "a", "exit 2"), testconn.WriteFile(t, "b", "echo b")}
	assert.Equal(t, "b\n", succeed(t, c, provisioner.RemoteExec{Scripts: scripts, ExitCodes: []int64{2}}))
}

func TestScriptRunsHoweverItWasSaved(t *testing.T) {
	h := testhost.Shared(t)
	c := testconn.Open(t, h.Config())
	const clean = "#!/bin/bash\n[[ a ]] && mkdir d\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{clean, crlf, "\ufeff" + clean, "\ufeff" + crlf, "\r\n\r\n" + crlf + "\r\n", strings.TrimSpace(crlf), utf16} {
		dir := h.TempDir(t)
		succeed(t, c, provisioner.RemoteExec{Script: testconn.WriteFile(t, "setup.sh", text), WorkingDir: dir})
		assert.Equal(t, "d", h.Root(t, "ls -A -b "+dir), "%q", text)
	}
}

func TestScriptsRunInOrderAsWrittenUntilOneFails(t *testing.T) {
	c := testconn.Open(t, sshtest.New(t).Config())
	first, failing := testconn.WriteFile(t, "first.sh", `false; echo "$1 $V $PWD"`), testconn.WriteFile(t, "failing.sh", "exit 4")
	p := provisioner.RemoteExec{
		Scripts: []string{first, testconn.WriteFile(t, "empty.sh", ""), failing, first},
		Args:    []string{"a b"}, Environment: map[string]string{"V": "$x"}, WorkingDir: "/",
	}
	o := provision(t, c, p)
	assert.Equal(t, "a b $x /\n", o.stdout)
	assert.EqualError(t, o.err, failing+": exit status 4")

	p.Scripts = []string{first, filepath.Join(t.TempDir(), "absent.sh")}
	o = provision(t, c, p)
	assert.ErrorIs(t, o.err, fs.ErrNotExist)
	assert.Empty(t, o.stdout)
}

func TestScriptsCanComeFromAnFS(t *testing.T) {
	c := testconn.Open(t, sshtest.New(t).Config())
	scripts := fstest.MapFS{"setup/a.sh": {Data: []byte("\ufeffecho a\r\n")}}
	assert.Equal(t, "a\n", succeed(t, c, provisioner.RemoteExec{FS: scripts, Script: "setup/a.sh"}))
	assert.ErrorIs(t, provision(t, c, provisioner.RemoteExec{FS: scripts, Script: "main_test.go"}).err, fs.ErrNotExist)
}

func TestScriptsRunWhereTmpIsNoexec(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Tmpfs: map[string]string{"/tmp": "noexec,mode=1777"}})
	c := testconn.Open(t, h.Config())
	require.Contains(t, h.Root(t, "grep ' /tmp ' /proc/mounts"), "noexec")
	assert.Equal(t, "hi\n", succeed(t, c, inline("echo hi")))
	assert.Equal(t, "hi\n", succeed(t, c, inline("#!/bin/bash", "echo hi")))
}

func TestCommandThatReadsInputEndsAtOnce(t *testing.T) {
	c := testconn.Open(t, testhost.Shared(t).Config())
	for _, pty := range []bool{false, true} {
		assert.Equal(t, "after\n", succeed(t, c, provisioner.RemoteExec{Inline: []string{"cat", "cat", "echo after"}, PTY: pty}))
	}
}

func TestLongLineWithNoEndArrivesWhole(t *testing.T) {
	const line = `head -c 1048576 /dev/zero | tr '\0' x`
	o := provision(t, testconn.Open(t, testhost.Shared(t).Config()), inline(line, line+" >&2"))
	require.NoError(t, o.err)
	for _, got := range []string{o.stdout, o.stderr} {
		assert.Equal(t, []int{1 << 20, 1 << 20}, []int{len(got), strings.Count(got, "x")})
	}
}

func TestMixedStepsShareOneLoginWithOneSession(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{SSHDConfig: "MaxSessions 1"})
	cfg, r := testconn.Relayed(t, h.Config(), 0)
	c := testconn.Open(t, cfg)
	for _, p := range []provisioner.Provisioner{
		provisioner.File{Content: make([]byte, 8<<20), Destination: "app/big"},
		inline("test -s app/big"),
		provisioner.File{Source: testconn.WriteFile(t, "conf", "x"), Destination: "/etc/app/", Mode: 0o644, Sudo: true},
		provisioner.RemoteExec{Script: testconn.WriteFile(t, "s", "cp /etc/app/conf /root/conf"), Sudo: true},
		provisioner.RemoteExec{Inline: []string{"test -t 1"}, PTY: true},
		provisioner.Fetch{Source: "app/big", Destination: t.TempDir() + "/"},
		inline("rm -r app"),
	} {
		succeed(t, c, p)
	}
	require.NoError(t, c.Download(t.Context(), io.Discard, "/etc/app/conf"))
	assert.Equal(t, 1, h.Logins(t))
	require.NoError(t, c.Close())
	assert.Eventually(t, func() bool { return r.Stats().Open == 0 }, 10*time.Second, 10*time.Millisecond)
}

func TestInlineEntrySeesWhatTheOneBeforeLeft(t *testing.T) {
	c := testconn.Open(t, testhost.Shared(t).Config())
	failsAt := func(entry int, code int64, p provisioner.RemoteExec) {
		t.Helper()
		var failed *provisioner.InlineError
		require.ErrorAs(t, provision(t, c, p).err, &failed, p.Inline)
		assert.Equal(t, entry, failed.Entry, p.Inline)
		assert.Equal(t, code, failed.Err.Code, p.Inline)
	}
	failsAt(3, 7, inline("#!/bin/bash", "(exit 7) | cat", "exit ${PIPESTATUS[0]}"))
	assert.Equal(t, "/etc\n", succeed(t, c, inline("#!/bin/bash -eu", "test -d /etc", "cd $_", "pwd")))
	assert.Equal(t, "/etc\n", succeed(t, c, inline("#!/bin/bash", "[[ a == b ]] && exit 1", "test -d /etc && echo $_", "true")))
	assert.Equal(t, "7 8\n", succeed(t, c, inline("#!/bin/bash", "set +e", "(exit 7) | (exit 8)", "echo ${PIPESTATUS[@]}")))
	assert.Equal(t, "8\n", succeed(t, c, inline("#!/bin/bash", "set +e", "(exit 8)", "echo $? # $_")))
	for _, shell := range []string{"#!/bin/sh", "#!/bin/bash", "#!/usr/bin/zsh"} {
		failsAt(2, 7, inline(shell, "(exit 7)", "echo $_"))
		p := inline(shell, "(exit 2)", "echo $?", "echo $?")
		p.ExitCodes = []int64{2}
		assert.Equal(t, "2\n0\n", succeed(t, c, p), shell)
	}
}

func TestInlineTakesAnyBytesAndArrayKeys(t *testing.T) {
	c := testconn.Open(t, testhost.Shared(t).Config())
	assert.Equal(t, "caf\xe9\n", succeed(t, c, inline("#!/bin/bash", "declare -A m", "m[a.b/c d]=caf\xe9", "echo ${m[a.b/c d]}")))
}
