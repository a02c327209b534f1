//go:build unix

package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/local"
)

func TestTwoNamesOfOneFileAreNotGivenDifferentBytes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a"), []byte("old"), 0o600))
	require.NoError(t, os.Link(filepath.Join(dir, "a"), filepath.Join(dir, "b")))
	tree := fstest.MapFS{"a": {Data: []byte("old")}, "b": {Data: []byte("new")}}
	require.ErrorContains(t, local.New().Upload(t.Context(), dir, communicator.Source{FS: tree}), "are hard links to one file")
	kept, err := os.ReadFile(filepath.Join(dir, "a"))
	require.NoError(t, err)
	assert.Equal(t, "old", string(kept))
}

func TestUploadDoesNotWaitForAPipesReader(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	err := local.New().Upload(t.Context(), pipe, communicator.Source{Reader: strings.NewReader("new")})
	assert.ErrorContains(t, err, "is a pipe")
}

func TestFileAsWorkingDirectoryIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	err := local.New().Run(t.Context(), communicator.Cmd{Command: "true", Dir: file})
	assert.ErrorContains(t, err, file+" is not a directory")
}
