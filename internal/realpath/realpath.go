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
	path, err = Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Abs is [filepath.Abs], except that a leading ".." starts from the working
// directory itself, and not from a link by which that was entered.
func Abs(path string) (string, error) {
	if !strings.HasPrefix(filepath.Clean(path), "..") {
		return filepath.Abs(path)
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, path), nil
}
