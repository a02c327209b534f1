package state_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
)

// fixture returns a copy of a state that a release wrote. None is ever made again.
func fixture(t *testing.T, name string) state.File {
	packed, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	return holding(t, data)
}

// fixtureRecords are those in every fixture.
func fixtureRecords() []state.Record {
	return []state.Record{
		{
			ID: "1", Name: "web", Key: `"eu/é"`, Tainted: true, Done: 2, Revision: "abc",
			Triggers: state.Values{"hash": {Text: "\xff\x00\xfe"}},
			Inputs:   state.Values{"list": {Text: `["a"]`, Type: "list", Note: "note"}, "empty": {}},
			Values:   state.Values{"token": {Text: "line 1\nline 2", Secret: true}},
			HostKeys: map[string]string{"192.0.2.7:22": "ssh-ed25519 AAAA"},
			Definition: state.Definition{
				DependsOn: []string{"db", "net"}, CreateBeforeDestroy: true, HasDestroy: true,
				DestroySteps: map[int]string{3: "remote-exec"},
			},
		},
		{ID: "2", Name: "web", Key: `"eu/é"`, Deposed: true, Creating: true},
		{ID: "output.url", Name: "url", Output: &state.Value{Text: "https://example.com"}},
	}
}

func lock(t *testing.T, s state.Store) state.Writer {
	w, err := s.Lock(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Close()) })
	return w
}

func save(t *testing.T, s state.Store, put []state.Record, remove ...string) {
	w := lock(t, s)
	require.NoError(t, w.Save(t.Context(), put, remove))
	require.NoError(t, w.Close())
}

func load(t *testing.T, s state.Store) []state.Record {
	records, err := s.Load(t.Context())
	require.NoError(t, err)
	return records
}

func bytesHold(t *testing.T, f state.File, text string) bool {
	data, err := os.ReadFile(string(f))
	require.NoError(t, err)
	return bytes.Contains(data, []byte(text))
}

// formatOf returns the number by which an older purvey refuses a file.
func formatOf(t *testing.T, f state.File) (format string) {
	db, err := bolt.Open(string(f), 0o600, &bolt.Options{ReadOnly: true})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		format = string(tx.Bucket([]byte("purvey")).Get([]byte("format")))
		return nil
	}))
	return format
}

func TestFormat1AlwaysOpens(t *testing.T) {
	f := fixture(t, "format1.state.gz")
	w := lock(t, f)
	records, err := w.Load(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, fixtureRecords(), records)
}

func TestFormat1BecomesFormat2AtItsFirstSaveAndLosesNothing(t *testing.T) {
	f := fixture(t, "format1.state.gz")
	require.NoError(t, lock(t, f).Close())
	assert.Equal(t, "1", formatOf(t, f))

	added := state.Record{ID: "new", Name: "a"}
	save(t, f, []state.Record{added})
	assert.Equal(t, "2", formatOf(t, f))
	assert.ElementsMatch(t, append(fixtureRecords(), added), load(t, f))
}

func TestDestroyedOrReplacedSecretLeavesTheFilesBytes(t *testing.T) {
	// Records lie inside their bucket's page, in pages of their own, or over several.
	for _, c := range []struct{ resources, padding int }{{1, 0}, {300, 0}, {3, 20_000}} {
		f := newFile(t)
		apply := func(secret string, o lifecycle.Options) {
			g := lifecycle.Graph{State: f}
			for i := range c.resources {
				text := secret + strings.Repeat("x", c.padding) + secret
				g.Resources = append(g.Resources, lifecycle.Resource{Name: fmt.Sprint("r", i), Inputs: state.Values{"token": {Text: text, Secret: true}}})
			}
			_, err := g.Apply(t.Context(), o)
			require.NoError(t, err)
		}
		apply("first-secret", lifecycle.Options{})
		apply("second-secret", lifecycle.Options{})
		assert.False(t, bytesHold(t, f, "first-secret"), c)
		assert.True(t, bytesHold(t, f, "second-secret"), c)
		assert.Len(t, load(t, f), c.resources)

		apply("second-secret", lifecycle.Options{Destroy: true})
		assert.False(t, bytesHold(t, f, "second-secret"), c)
	}
}

func TestSecretThatAKilledRunRemovedIsWipedByTheNext(t *testing.T) {
	f := newFile(t)
	w := lock(t, f)
	require.NoError(t, w.Save(t.Context(), []state.Record{{ID: "1", Name: "hunter2"}}, nil))
	require.NoError(t, w.Save(t.Context(), nil, []string{"1"}))
	atTheKill, err := os.ReadFile(string(f))
	require.NoError(t, err)

	left := holding(t, atTheKill)
	require.True(t, bytesHold(t, left, "hunter2"))
	require.NoError(t, lock(t, left).Close())
	assert.False(t, bytesHold(t, left, "hunter2"))
}

func TestFileIsReadWhileItHasAWriter(t *testing.T) {
	f := newFile(t)
	w := lock(t, f)
	for n := range 3 {
		require.NoError(t, w.Save(t.Context(), many(n), nil))
		assert.Len(t, load(t, f), n)
	}
}

func TestWriterByAnotherNameOverwritesNothing(t *testing.T) {
	f, _ := saved(t, nil)
	symbolic, hard := filepath.Join(t.TempDir(), "symbolic"), filepath.Join(t.TempDir(), "hard")
	if os.Symlink(string(f), symbolic) != nil || os.Link(string(f), hard) != nil {
		t.Skip("links cannot be made here")
	}
	first := lock(t, f)
	_, err := state.File(symbolic).Lock(t.Context())
	assert.ErrorIs(t, err, state.ErrLocked)

	second := lock(t, state.File(hard))
	require.NoError(t, first.Save(t.Context(), many(1), nil))
	assert.ErrorIs(t, second.Save(t.Context(), many(2), nil), state.ErrLocked)
	assert.Equal(t, many(1), load(t, f))
}

func TestDamagedFileIsNotWipedEither(t *testing.T) {
	f := newFile(t)
	w := lock(t, f)
	require.NoError(t, w.Save(t.Context(), []state.Record{{ID: "1", Name: "older"}}, nil))
	require.NoError(t, w.Save(t.Context(), []state.Record{{ID: "1", Name: "newer"}}, nil))
	data, err := os.ReadFile(string(f))
	require.NoError(t, err)

	damaged := holding(t, bytes.ReplaceAll(data, []byte("newer"), []byte("nexer")))
	_, err = lifecycle.Graph{State: damaged}.Apply(t.Context(), lifecycle.Options{})
	assert.ErrorIs(t, err, state.ErrUnreadable)
	assert.True(t, bytesHold(t, damaged, "older"))
}

func BenchmarkSaveAndLoad40000Records(b *testing.B) {
	records := many(40_000)
	for name, wrap := range map[string]func(state.Store) state.Store{
		"plain":  func(s state.Store) state.Store { return s },
		"sealed": func(s state.Store) state.Store { return state.Encrypted(s, key) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				file := state.File(filepath.Join(b.TempDir(), "state"))
				w, err := wrap(file).Lock(b.Context())
				require.NoError(b, err)
				require.NoError(b, w.Save(b.Context(), records, nil))
				require.NoError(b, w.Close())
				loaded, err := wrap(file).Load(b.Context())
				require.NoError(b, err)
				require.Len(b, loaded, len(records))
			}
		})
	}
}

func TestPathAboveALinkedWorkingDirectoryIsOneFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "releases", "42"), 0o700))
	if err := os.Symlink(filepath.Join("releases", "42"), filepath.Join(dir, "current")); err != nil {
		t.Skip("links cannot be made here:", err)
	}
	t.Chdir(filepath.Join(dir, "current"))
	f := state.File("../p.state")
	w, err := f.Lock(t.Context())
	require.NoError(t, err)
	require.NoError(t, w.Save(t.Context(), []state.Record{{ID: "1", Name: "web"}}, nil))
	require.NoError(t, w.Close())
	records, err := f.Load(t.Context())
	require.NoError(t, err)
	assert.Len(t, records, 1)
	assert.NoFileExists(t, filepath.Join(dir, "p.state"))
}
