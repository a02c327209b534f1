package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/local"
)

func TestHardLinkedProgramKeepsItsCapabilities(t *testing.T) {
	const attribute = "security.capability"
	// This is cap_net_bind_service=ep, in revision 2 of the kernel's format.
	want := append([]byte{1, 0, 0, 2, 0, 4, 0, 0}, make([]byte, 12)...)
	dir := t.TempDir()
	program, other := filepath.Join(dir, "program"), filepath.Join(dir, "other")
	require.NoError(t, os.WriteFile(program, []byte("old"), 0o755))
	require.NoError(t, os.Link(program, other))
	if err := syscall.Setxattr(program, attribute, want, 0); err != nil {
		t.Skip("capabilities cannot be set here:", err)
	}

	require.NoError(t, local.New().Upload(t.Context(), program, communicator.Source{Reader: strings.NewReader("new")}))
	data, err := os.ReadFile(other)
	require.NoError(t, err)
	assert.Equal(t, "new", string(data))
	got := make([]byte, len(want))
	_, err = syscall.Getxattr(other, attribute, got)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
