package ssh_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/internal/testhost"
)

var withDelete = communicator.SyncOptions{Delete: true}

func TestUploadNeverChangesTheModeOrOwnerOfADevice(t *testing.T) {
	transports(t, testhost.Options{}, func(t *testing.T, h *testhost.Host) {
		h.Root(t, "ln -s /dev/null /srv/masked")
		cfg := configOf(h)
		cfg.User = "root"
		c := dial(t, cfg)
		withMode, withOwner := content("new"), content("new")
		withMode.Mode = 0o644
		withOwner.Owner = "1:1"
		for _, src := range []communicator.Source{withMode, withOwner} {
			assert.ErrorContains(t, c.Upload(t.Context(), "/srv/masked", src), "/dev/null is a device")
		}
		assert.Equal(t, "crw-rw-rw- root", h.Root(t, "stat -c '%A %U' /dev/null"))
	})
}

func TestPipeIsRefusedOrElseReplacedByDelete(t *testing.T) {
	transports(t, testhost.Options{Setup: "mkdir /srv/app; mkfifo /srv/app/f; chown -R $LOGIN /srv/app"}, func(t *testing.T, h *testhost.Host) {
		c := dial(t, configOf(h))
		tree := communicator.Source{FS: fstest.MapFS{"f": {Data: []byte("new")}}}
		require.ErrorContains(t, c.Upload(t.Context(), "/srv/app/f", content("new")), "/srv/app/f is a pipe")
		require.ErrorContains(t, c.Upload(t.Context(), "/srv/app", tree), "/srv/app/f is a pipe")
		require.NoError(t, communicator.Sync(t.Context(), c, "/srv/app", tree, withDelete))
		assert.Equal(t, "f\nnew", h.Root(t, "cd /srv/app; ls -A; test -f f && cat f"))
	})
}

func TestTwoNamesOfOneFileAreNotGivenDifferentBytes(t *testing.T) {
	h := testhost.Shared(t)
	dir := h.TempDir(t)
	h.Root(t, "cd "+dir+"; printf old >a; ln a b; chown "+h.User+": a")
	c := dial(t, configOf(h))
	upload := func(a, b string) error {
		return c.Upload(t.Context(), dir, communicator.Source{FS: fstest.MapFS{"a": {Data: []byte(a)}, "b": {Data: []byte(b)}}})
	}
	require.ErrorContains(t, upload("old", "new"), "are hard links to one file")
	require.ErrorContains(t, upload("one", "two"), "are hard links to one file")
	assert.Equal(t, "oldold", h.Root(t, "cd "+dir+"; cat a b"))
	require.NoError(t, upload("new", "new"))
	assert.Equal(t, "newnew", h.Root(t, "cd "+dir+"; test a -ef b && cat a b"))
}

func TestDeleteEmptiesReadOnlyDirectoriesOrSaysWhatItCannot(t *testing.T) {
	transports(t, testhost.Options{Setup: `mkdir -p /srv/app/gone/in /srv/app/x/in /srv/other/x/roots; cd /srv
		touch app/gone/in/f app/x/in/f other/x/roots/f; chmod 555 app/gone app/gone/in app/x app/x/in
		chown -R $LOGIN app; chown $LOGIN other other/x`}, func(t *testing.T, h *testhost.Host) {
		c := dial(t, configOf(h))
		tree := communicator.Source{FS: fstest.MapFS{"x": {}}}
		require.NoError(t, communicator.Sync(t.Context(), c, "/srv/app", tree, withDelete))
		assert.Equal(t, "f x", h.Root(t, "find /srv/app -mindepth 1 -printf '%y %P\n'"))

		err := communicator.Sync(t.Context(), c, "/srv/other", tree, withDelete)
		require.ErrorIs(t, err, fs.ErrPermission)
		assert.Regexp(t, "/srv/other/x/roots/f.*Sudo", err.Error())
		assert.Equal(t, "x\nx/roots\nx/roots/f", h.Root(t, "find /srv/other -mindepth 1 -printf '%P\n'"))
	})
}

func TestFailedOverwriteLeavesTheOldModeAndOwner(t *testing.T) {
	transports(t, testhost.Options{Tmpfs: map[string]string{"/small": "size=1m,mode=755"}}, func(t *testing.T, h *testhost.Host) {
		h.Root(t, "cd /small; printf secret >f; ln f other; chmod 4600 f")
		cfg := configOf(h)
		cfg.User = "root"
		// There is room to stage these bytes, but not for a second copy.
		src := content(string(noise(700 << 10)))
		src.Mode, src.Owner = 0o644, "1:1"
		require.Error(t, dial(t, cfg).Upload(t.Context(), "/small/f", src))
		assert.Equal(t, "4600 root:root\nsecret", h.Root(t, "stat -c '%a %U:%G' /small/f; cat /small/f"))
	})
}

// The stand-in for cat notes the file's mode when new bytes are poured into it.
func TestWiderModeNeverAppliesToTheOldBytes(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{Setup: `
		cd /srv; echo secret >f; ln f other; chmod 600 f
		printf '#!/bin/sh\n[ /proc/$$/fd/1 -ef /srv/f ] && seen=$(stat -c %%a /srv/f) && echo $seen >/srv/seen\nexec /bin/cat "$@"' >/usr/local/bin/cat
		chmod 755 /usr/local/bin/cat`})
	src := content("public")
	src.Sudo, src.Mode = true, 0o644
	require.NoError(t, dial(t, configOf(h)).Upload(t.Context(), "/srv/f", src))
	assert.Equal(t, "600\n644", h.Root(t, "cat /srv/seen; stat -c %a /srv/f"))
}

func TestSetgidDirectoryPassesOnAGroupThatTheWriterIsNotIn(t *testing.T) {
	transports(t, testhost.Options{Setup: "mkdir /srv/site; chown $LOGIN:staff /srv/site; chmod 2775 /srv/site"}, func(t *testing.T, h *testhost.Host) {
		c := dial(t, configOf(h))
		for name, size := range map[string]int{"small": 1, "large": 3 << 20} {
			tree := fstest.MapFS{
				name:               {Mode: fs.ModeDir | 0o755},
				name + "/shut":     {Mode: fs.ModeDir | 0o750},
				name + "/shut/one": {Data: noise(size), Mode: 0o640},
				name + "/two":      {Mode: 0o644},
			}
			require.NoError(t, c.Upload(t.Context(), "/srv/site", communicator.Source{FS: tree}))
			require.NoError(t, c.Upload(t.Context(), "/srv/site/"+name+"/shut/later", content("")))
			assert.Equal(t, "2755 staff 2750 staff 640 staff 644 staff 644 staff",
				h.Root(t, "cd /srv/site/"+name+"; echo $(stat -c '%a %G' . shut shut/one two shut/later)"), name)
		}
	})
}
