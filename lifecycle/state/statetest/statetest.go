// Package statetest checks that a [state.Store] keeps its contract. Call [Run]
// from a test of your store.
//
// It cannot kill your process, so it does not check that a save survives a
// crash, or that a dead process leaves no lock.
package statetest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/lifecycle/state"
)

// Run tests the stores that newStore returns, each of which must be empty.
func Run(t *testing.T, newStore func(t *testing.T) state.Store) {
	for name, test := range map[string]func(*testing.T, state.Store){
		"StartsEmpty":              startsEmpty,
		"KeepsEveryField":          keepsEveryField,
		"PutsAndRemovesByID":       putsAndRemovesByID,
		"SavesAllOrNothing":        savesAllOrNothing,
		"SharesNoMemory":           sharesNoMemory,
		"AdmitsOneWriter":          admitsOneWriter,
		"ClosedWriterHasNoPower":   closedWriterHasNoPower,
		"RacingWritersLoseNothing": racingWritersLoseNothing,
		"ReaderSeesWholeSaves":     readerSeesWholeSaves,
		"TakesLargeBatches":        takesLargeBatches,
	} {
		t.Run(name, func(t *testing.T) { test(t, newStore(t)) })
	}
}

// Sample returns records that between them use every field.
func Sample() []state.Record {
	return []state.Record{
		{
			ID: "1", Name: "web", Key: `"eu/é"`, Tainted: true, Done: 2, Revision: "abc",
			Triggers: state.Values{"hash": {Text: "\xff\x00\xfe"}},
			Inputs:   state.Values{"list": {Text: `["a"]`, Type: "list", Note: "note"}, "empty": {}},
			Values:   state.Values{"token": {Text: "line 1\nline 2", Secret: true}},
			Settings: map[int][]string{1: {"c3", "d4"}},
			Pending:  state.Pending{Begun: []string{"a:1"}, Owed: map[string][]string{"files": {"b:2"}}, Doubted: 3},
			HostKeys: map[string]string{"192.0.2.7:22": "ssh-ed25519 AAAA"},
			Definition: state.Definition{
				DependsOn: []string{"db", "net"}, CreateBeforeDestroy: true, HasDestroy: true,
				DestroySteps: map[int]string{3: "remote-exec"},
			},
		},
		{ID: "2", Name: "web", Key: `"eu/é"`, Deposed: true, Creating: true, Unfinished: true, Unchecked: true, Triggered: true, Work: "0"},
		{ID: "output.url", Name: "url", Output: &state.Value{Text: "https://example.com"}},
	}
}

func lock(t *testing.T, s state.Store) state.Writer {
	t.Helper()
	w, err := s.Lock(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Close()) })
	return w
}

func save(t *testing.T, s state.Store, put []state.Record, remove ...string) {
	t.Helper()
	w := lock(t, s)
	require.NoError(t, w.Save(t.Context(), put, remove))
	require.NoError(t, w.Close())
}

func load(t *testing.T, s state.Store) []state.Record {
	t.Helper()
	records, err := s.Load(t.Context())
	require.NoError(t, err)
	return records
}

func startsEmpty(t *testing.T, s state.Store) {
	assert.Empty(t, load(t, s))
	records, err := lock(t, s).Load(t.Context())
	require.NoError(t, err)
	assert.Empty(t, records)
}

func keepsEveryField(t *testing.T, s state.Store) {
	save(t, s, Sample())
	assert.ElementsMatch(t, Sample(), load(t, s))
	records, err := lock(t, s).Load(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, Sample(), records)
}

func putsAndRemovesByID(t *testing.T, s state.Store) {
	save(t, s, Sample())
	moved := state.Record{ID: "1", Name: "web"}
	save(t, s, []state.Record{moved}, "2", "absent")
	save(t, s, nil)
	assert.ElementsMatch(t, []state.Record{moved, Sample()[2]}, load(t, s))
}

func savesAllOrNothing(t *testing.T, s state.Store) {
	save(t, s, Sample())
	w := lock(t, s)
	require.Error(t, w.Save(t.Context(), []state.Record{{ID: "0", Name: "new"}, {Name: "no ID"}}, []string{"1"}))
	require.NoError(t, w.Close())
	assert.ElementsMatch(t, Sample(), load(t, s))
}

func sharesNoMemory(t *testing.T, s state.Store) {
	given := Sample()
	save(t, s, given)
	for _, r := range append(load(t, s), given...) {
		clear(r.Triggers)
		clear(r.Inputs)
		clear(r.Values)
		clear(r.Settings[1])
		clear(r.Settings)
		clear(r.HostKeys)
		clear(r.DependsOn)
		clear(r.DestroySteps)
		if r.Output != nil {
			r.Output.Text = ""
		}
	}
	assert.ElementsMatch(t, Sample(), load(t, s))
}

func admitsOneWriter(t *testing.T, s state.Store) {
	first := lock(t, s)
	_, err := s.Lock(t.Context())
	require.ErrorIs(t, err, state.ErrLocked)
	require.NoError(t, first.Close())
	lock(t, s)
}

func closedWriterHasNoPower(t *testing.T, s state.Store) {
	old := lock(t, s)
	require.NoError(t, old.Close())
	lock(t, s)
	require.Error(t, old.Save(t.Context(), Sample(), nil))
	require.NoError(t, old.Close())
	_, err := s.Lock(t.Context())
	require.ErrorIs(t, err, state.ErrLocked)
}

// Each writer adds the record numbered by how many it found.
func racingWritersLoseNothing(t *testing.T, s state.Store) {
	const writers = 6
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			w, err := s.Lock(t.Context())
			for errors.Is(err, state.ErrLocked) {
				w, err = s.Lock(t.Context())
			}
			if !assert.NoError(t, err) {
				return
			}
			records, err := w.Load(t.Context())
			assert.NoError(t, err)
			assert.NoError(t, w.Save(t.Context(), []state.Record{{ID: fmt.Sprint(len(records)), Name: "a"}}, nil))
			assert.NoError(t, w.Close())
		})
	}
	group.Wait()
	assert.Len(t, load(t, s), writers)
}

// Each save moves two records on together. A store may turn the reader away.
func readerSeesWholeSaves(t *testing.T, s state.Store) {
	w := lock(t, s)
	saved := make(chan struct{})
	defer func() { <-saved }()
	go func() {
		defer close(saved)
		for done := range 30 {
			pair := []state.Record{{ID: "1", Name: "a", Done: done}, {ID: "2", Name: "b", Done: done}}
			assert.NoError(t, w.Save(t.Context(), pair, nil))
		}
	}()
	for range 30 {
		records, err := s.Load(t.Context())
		if errors.Is(err, state.ErrLocked) {
			return
		}
		require.NoError(t, err)
		if len(records) > 0 {
			require.Len(t, records, 2)
			require.Equal(t, records[0].Done, records[1].Done)
		}
	}
}

func takesLargeBatches(t *testing.T, s state.Store) {
	var put []state.Record
	var odd []string
	for i := range 4000 {
		put = append(put, state.Record{ID: fmt.Sprint(i), Name: "a", Key: fmt.Sprint(i)})
		if i%2 == 1 {
			odd = append(odd, fmt.Sprint(i))
		}
	}
	save(t, s, put)
	assert.Len(t, load(t, s), 4000)
	save(t, s, nil, odd...)
	assert.Len(t, load(t, s), 2000)
}
