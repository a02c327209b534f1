package ssh_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/internal/testhost"
)

// sftpWithoutCopy refuses copy-data, as OpenSSH before 9.0 lacks it.
var sftpWithoutCopy = testhost.Options{SSHDConfig: "ForceCommand internal-sftp -P copy-data"}

func TestReplacedFileIsTheSameFileWithNewBytes(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]testhost.Options{
		"shell":             {},
		"newer cp":          {OtherTools: true},
		"BusyBox's cp":      {Setup: "ln -s /bin/busybox /usr/local/bin/cp"},
		"no way to see":     {Setup: "ln -s /bin/busybox /usr/local/bin/cp; mv /usr/bin/getfattr /usr/sbin; rm /usr/bin/flock"},
		"SFTP":              onlySFTP,
		"SFTP with no copy": sftpWithoutCopy,
	} {
		t.Run(name, func(t *testing.T) {
			h := testhost.Start(t, o)
			h.Root(t, `mkdir -p /srv/app/inherits; cd /srv/app
				echo a longer old text | tee granted linked noted plain inherits/bare
				cp /bin/sleep running; chown -R `+h.User+`: .; chmod 600 granted; chmod 640 inherits/bare; chmod 444 plain
				setfacl -m u:nobody:rw granted; setfacl -d -m u:nobody:rw,o::- inherits; setfattr -n user.note -v kept noted; ln linked other
				setsid ./running 600 </dev/null >/dev/null 2>&1 &
				until [ "$(readlink /proc/$!/exe)" = /srv/app/running ]; do sleep 0.1; done`)
			const look = "cd /srv/app; export PATH=$PATH:/usr/sbin; set -- granted linked noted plain running inherits/bare; getfacl $@; getfattr -d $@; stat -c '%h %a' $@"
			before := h.Root(t, look)

			tree := fstest.MapFS{}
			for _, name := range []string{"granted", "linked", "noted", "plain", "running", "inherits/bare", "inherits/new"} {
				tree[name] = &fstest.MapFile{Data: []byte("new ")}
			}
			c := dial(t, configOf(h))
			require.NoError(t, c.Upload(t.Context(), "/srv/app", communicator.Source{FS: tree}))
			assert.Equal(t, before, h.Root(t, look))
			assert.Equal(t, "new new new new new new 640", h.Root(t,
				"cd /srv/app; cat granted other noted plain running inherits/bare; stat -c %a inherits/new; find /srv /tmp -name '.purvey*'"))

			var uploads errgroup.Group
			var versions []string
			for i := range 4 {
				data := noise(2<<20 + i)
				versions = append(versions, fmt.Sprintf("%x  -", sha256.Sum256(data)))
				uploads.Go(func() error {
					return c.Upload(t.Context(), "/srv/app/linked", communicator.Source{Reader: bytes.NewReader(data)})
				})
			}
			require.NoError(t, uploads.Wait())
			assert.Contains(t, versions, h.Root(t, "sha256sum </srv/app/other"))
		})
	}
}

func TestPlainFileIsRenamedIntoPlaceWithItsCapabilities(t *testing.T) {
	h := testhost.Shared(t)
	dir := h.Root(t, "mktemp -d")
	inode := h.Root(t, "cd "+dir+"; echo old >f; setcap cap_net_bind_service+ep f; stat -c %i f")
	src := content("new")
	src.Sudo = true
	require.NoError(t, dial(t, configOf(h)).Upload(t.Context(), dir+"/f", src))
	assert.NotEqual(t, inode, h.Root(t, "stat -c %i "+dir+"/f"))
	assert.Equal(t, "f cap_net_bind_service=ep", h.Root(t, "cd "+dir+"; getcap f"))
}

func TestRootKeepsTheCapabilitiesOfAFileThatCannotBeRenamed(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Setup: "ln -s /bin/busybox /usr/local/bin/cp"})
	h.Root(t, `mkdir /srv/app; cd /srv/app
		for name in idle linked running confined; do cp /bin/sleep $name; done; ln linked other
		for name in idle linked running; do setcap cap_net_bind_service+ep $name; done
		setcap -n 1000 cap_net_bind_service+ep confined
		setsid ./running 600 </dev/null >/dev/null 2>&1 &
		until [ "$(readlink /proc/$!/exe)" = /srv/app/running ]; do sleep 0.1; done`)
	tree := fstest.MapFS{}
	for _, name := range []string{"idle", "linked", "running", "confined"} {
		tree[name] = &fstest.MapFile{Data: []byte("new ")}
	}
	require.NoError(t, dial(t, configOf(h)).Upload(t.Context(), "/srv/app", communicator.Source{FS: tree, Sudo: true}))
	assert.Equal(t, "new new new new .", h.Root(t, "cd /srv/app; cat idle other running confined; echo ."))
	assert.Equal(t, "idle cap_net_bind_service=ep\nother cap_net_bind_service=ep\nrunning cap_net_bind_service=ep",
		h.Root(t, "cd /srv/app; getcap idle other running confined"), "those of a user namespace must not become the host's")
}

// A PATH that grew with each file would in the end be too long to start a program.
func TestPathDoesNotGrowWithTheProgramsThatAreWrittenOver(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Setup: `
		mkdir /srv/app; cd /srv/app; for name in a b c; do echo old >$name; chmod 755 $name; ln $name ../$name; done
		printf '#!/bin/sh\necho "$PATH" >>/srv/seen' >/usr/local/bin/getcap; chmod 755 /usr/local/bin/getcap`})
	tree := fstest.MapFS{"a": {}, "b": {}, "c": {}}
	require.NoError(t, dial(t, configOf(h)).Upload(t.Context(), "/srv/app", communicator.Source{FS: tree, Sudo: true}))
	assert.Equal(t, "3 1", h.Root(t, "echo $(wc -l </srv/seen) $(uniq /srv/seen | wc -l)"))
}

// The stand-in for cat notes what a file is like when new bytes are poured into it.
func TestModeAndOwnerComeBeforeTheBytesOfAMountedFile(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Binds: []string{writeFile(t, "mounted", "old") + ":/srv/mounted"}, Setup: `
		chmod 644 /srv/mounted
		printf '#!/bin/sh\n[ /proc/$$/fd/1 -ef /srv/mounted ] && seen=$(stat -c "%%a %%U" /srv/mounted) && echo $seen >>/srv/seen\nexec /bin/cat "$@"' >/usr/local/bin/cat
		chmod 755 /usr/local/bin/cat`})
	src := content("secret")
	src.Sudo, src.Mode, src.Owner = true, 0o600, "daemon"
	require.NoError(t, dial(t, configOf(h)).Upload(t.Context(), "/srv/mounted", src))
	assert.Equal(t, "600 daemon\n600 daemon\nsecret", h.Root(t, "cat /srv/seen; stat -c '%a %U' /srv/mounted; cat /srv/mounted"))
}

func TestRootsLoginWritesThroughOnlyItsOwnLinks(t *testing.T) {
	transports(t, testhost.Options{}, func(t *testing.T, h *testhost.Host) {
		h.Root(t, `cd /srv; mkdir -m 700 app private; echo old >private/key; ln -s private own
			ln -s ../private/key app/key; ln -s ../private app/dir; chown -hR daemon app`)
		cfg := configOf(h)
		cfg.User = "root"
		c := dial(t, cfg)
		for link, tree := range map[string]fstest.MapFS{"app/key": {"key": {}}, "app/dir": {"dir/key": {}}} {
			err := c.Upload(t.Context(), "/srv/app", communicator.Source{FS: tree, Owner: "1:1"})
			require.ErrorIs(t, err, fs.ErrPermission)
			assert.ErrorContains(t, err, link+" is a link of user 1")
		}
		require.ErrorContains(t, c.Upload(t.Context(), "/srv/app/dir/new/file", content("")), "app/dir is a link")
		assert.Equal(t, "root\nroot\nold", h.Root(t, "cd /srv; find private -printf '%u\n'; cat private/key"))
		require.NoError(t, c.Upload(t.Context(), "/srv/own/key", content("new")))
		assert.Equal(t, "new", h.Root(t, "cat /srv/private/key"))
	})
}

func TestDeleteRefusesTheRootAndTheHome(t *testing.T) {
	transports(t, testhost.Options{}, func(t *testing.T, h *testhost.Host) {
		h.Root(t, "ln -s "+h.Home+" /srv/home; cd "+h.Home+"; mkdir -p app/old app/logs; touch app/old/f app/logs/f app/was; ln -s .. app/up; chown -hR "+h.User+" .")
		c := dial(t, configOf(h))
		src := communicator.Source{FS: fstest.MapFS{"was/f": {}}, Exclude: []string{"logs"}}
		for _, dst := range []string{"/", "/srv/..", "~", ".", "app/..", "/srv/home", "/home"} {
			err := c.Sync(t.Context(), dst, src, communicator.SyncOptions{Delete: true, DryRun: true})
			assert.ErrorContains(t, err, "which Delete refuses", dst)
		}
		require.ErrorContains(t, c.Sync(t.Context(), "~", src, communicator.SyncOptions{Delete: true}), "which Delete refuses")

		var changes communicator.Changes
		src.Changed = func(c communicator.Changes) { changes = c }
		require.NoError(t, c.Sync(t.Context(), "~/app", src, communicator.SyncOptions{Delete: true}))
		assert.Equal(t, []string{"~/app/old/", "~/app/old/f", "~/app/up", "~/app/was"}, changes.Removed)
		assert.Equal(t, "app app/logs app/logs/f app/was app/was/f .ssh", h.Root(t, "cd "+h.Home+"; echo $(find app | sort) $(ls -d .ssh)"))
	})
}

func TestCommonMistakesNameTheWayOut(t *testing.T) {
	transports(t, testhost.Options{}, func(t *testing.T, h *testhost.Host) {
		h.Root(t, "cd "+h.Home+"; mkdir dir; echo old | tee roots; chown "+h.User+" dir")
		c := dial(t, configOf(h))
		for dst, want := range map[string]string{
			"dir":          "dir is a directory: add the file's name to the destination",
			"/etc/new":     "create /etc/new: permission denied: to write as root, give the upload Sudo",
			"/etc/a/b/new": "create /etc/a/b/new: permission denied: to write as root, give the upload Sudo",
			"roots":        "roots: permission denied: to write as root, give the upload Sudo",
			"roots/a/new":  "roots is not a directory",
		} {
			assert.ErrorContains(t, c.Upload(t.Context(), dst, content("new")), want)
		}
		assert.ErrorContains(t, c.Upload(t.Context(), "~", communicator.Source{FS: fstest.MapFS{"dir": {}}}), "dir is a directory, and a file in the source")
		assert.Equal(t, "old", strings.TrimSpace(h.Root(t, "cd "+h.Home+"; cat roots; find . -name '.purvey*'")))
	})
}
