// Package realpath finds the file that the operating system opens for a name.
package realpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Of returns the absolute path of an existing file, with no link in it.
func Of(name string) (string, error) {
	path, err := filepath.EvalSymlinks(name)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	path, err = absolute(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// absolute keeps a leading "..", which [filepath.Abs] would take from the working
// directory's name although that may be a link.
func absolute(path string) (string, error) {
	if !strings.HasPrefix(path, "..") {
		return filepath.Abs(path)
	}
	dir, err := os.Getwd()
	return dir + string(filepath.Separator) + path, err
}
