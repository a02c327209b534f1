package local

import (
	"context"
	"io/fs"
)

// SharedID cannot tell, so every old file is written over here.
func (disk) SharedID(fs.FileInfo) string { return "" }

func (d disk) NumericOwner(owner string) (string, error) {
	if owner != "" {
		return "", d.Chown("", owner)
	}
	return "", nil
}

// lockMachine has no lock that other programs would see.
func lockMachine(context.Context) (unlock func(), err error) { return func() {}, nil }
