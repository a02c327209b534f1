//go:build !linux

package local

import (
	"context"
	"errors"
	"io/fs"
)

// CopyAttributes cannot see this system's ACLs, so old files are written over.
func (disk) CopyAttributes(string, string) error { return errors.ErrUnsupported }

func saveCapabilities(string) (restore func()) { return func() {} }

func (disk) ModeLimit(string) (fs.FileMode, error) { return fs.ModePerm, nil }

func (disk) Label(context.Context, string, []string) {}
