package state_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/lifecycle/state"
	"github.com/purvey/purvey/lifecycle/state/statetest"
)

const (
	key      = "the key of the tests"
	otherKey = "another key altogether"
)

func TestEncryptedKeepsTheContract(t *testing.T) {
	state.DeriveKeysCheaply(t)
	statetest.Run(t, func(t *testing.T) state.Store { return state.Encrypted(newFile(t), key) })
}

func TestSealedStateAlwaysOpens(t *testing.T) {
	assert.ElementsMatch(t, fixtureRecords(), load(t, state.Encrypted(fixture(t, "sealed.state.gz"), key+"\r\n")))
}

func TestWrongShortOrMissingKeyIsNamedAndChangesNothing(t *testing.T) {
	state.DeriveKeysCheaply(t)
	f := newFile(t)
	save(t, state.Encrypted(f, key), fixtureRecords())
	before := load(t, f)
	assert.ErrorIs(t, state.CheckUnsealed(before), state.ErrSealed)
	assert.NoError(t, state.CheckUnsealed(fixtureRecords()))

	wrong := lock(t, state.Encrypted(f, otherKey))
	assert.ErrorIs(t, wrong.Save(t.Context(), many(1), nil), state.ErrWrongKey)
	require.NoError(t, wrong.Close())
	assert.ErrorIs(t, state.Seal(t.Context(), f, otherKey), state.ErrWrongKey)
	assert.ErrorContains(t, state.Reseal(t.Context(), f, key, ""), "at least 16 characters")

	_, loadErr := state.Encrypted(f, "short").Load(t.Context())
	_, lockErr := state.Encrypted(f, "").Lock(t.Context())
	assert.ErrorContains(t, loadErr, "at least 16 characters")
	assert.ErrorContains(t, lockErr, "at least 16 characters")
	assert.Equal(t, before, load(t, f))
}

func TestAlteredSealedRecordIsRefusedByName(t *testing.T) {
	state.DeriveKeysCheaply(t)
	inner := new(state.Memory)
	sealed := state.Encrypted(inner, key)
	save(t, sealed, fixtureRecords())
	good := load(t, inner)
	altered := func(id string, alter func(string) string) state.Record {
		r := good[slices.IndexFunc(good, func(r state.Record) bool { return r.ID == id })]
		r.Values = state.Values{"sealed": {Text: alter(r.Values["sealed"].Text)}}
		return r
	}
	swapped := altered("2", strings.Clone)
	swapped.ID = "1"
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, with, 1) }
	}
	for _, c := range []struct {
		put  state.Record
		want string
	}{
		{altered("1", strings.ToLower), `record "1" is damaged`},
		{altered("1", func(text string) string { return text[:9] }), `record "1" is damaged`},
		{swapped, `record "1" is damaged`},
		{state.Record{ID: "1", Name: "web"}, `record "1" was added without the key`},
		{altered("[sealed]", replace(`"salt":"`, `"salt":"AAAA`)), `record "[sealed]" is damaged`},
		{altered("[sealed]", replace("aes", "new")), "use a newer purvey"},
	} {
		save(t, inner, append(slices.Clone(good), c.put))
		_, err := sealed.Load(t.Context())
		assert.ErrorIs(t, err, state.ErrUnreadable)
		assert.ErrorContains(t, err, c.want)
	}
	save(t, inner, nil, "[sealed]")
	_, err := sealed.Load(t.Context())
	assert.ErrorContains(t, err, `record "[sealed]" is missing`)
}

func TestPlainStateIsSealedLeavingNoPlainBytesThenRekeyedAndUnsealed(t *testing.T) {
	state.DeriveKeysCheaply(t)
	f := fixture(t, "format1.state.gz")
	_, err := state.Encrypted(f, key).Load(t.Context())
	require.ErrorIs(t, err, state.ErrNotSealed)

	require.NoError(t, state.Seal(t.Context(), f, key))
	for _, plain := range []string{"line 1", "example.com", "192.0.2.7", "remote-exec", `"web"`, key} {
		assert.False(t, bytesHold(t, f, plain), plain)
	}
	require.NoError(t, state.Seal(t.Context(), f, key))
	require.NoError(t, state.Reseal(t.Context(), f, key, otherKey))
	assert.ErrorIs(t, state.Unseal(t.Context(), f, key), state.ErrWrongKey)
	require.NoError(t, state.Unseal(t.Context(), f, otherKey))
	assert.ElementsMatch(t, fixtureRecords(), load(t, f))
}

// Whoever gave the wrong path would throw the old key away.
func TestKeyOfAnEmptyStoreIsNeverReportedChanged(t *testing.T) {
	state.DeriveKeysCheaply(t)
	f := newFile(t)
	assert.ErrorIs(t, state.Reseal(t.Context(), f, key, otherKey), state.ErrNotSealed)
	assert.ErrorIs(t, state.Unseal(t.Context(), f, key), state.ErrNotSealed)
	assert.Empty(t, load(t, f))
}

func TestEncryptedStoreNeverPrintsItsKey(t *testing.T) {
	store := state.Encrypted(newFile(t), key)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		assert.NotContains(t, fmt.Sprintf(verb, store), key)
	}
}

func TestMistypedPathIsNeitherSealedNorCreated(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mistyped")
	f := state.File(filepath.Join(dir, "state"))
	assert.ErrorContains(t, state.Seal(t.Context(), f, key), "the state is empty")
	assert.ErrorIs(t, state.Reseal(t.Context(), f, key, otherKey), state.ErrNotSealed)
	assert.ErrorIs(t, state.Unseal(t.Context(), f, key), state.ErrNotSealed)
	assert.NoDirExists(t, dir)
}
