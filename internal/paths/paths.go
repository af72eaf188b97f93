// Package paths compares and resolves file names.
package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithoutLinks resolves as much of an absolute path as exists.
func WithoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(WithoutLinks(filepath.Dir(path)), filepath.Base(path))
}

// Exists reports whether anything may be at path, a dangling link included. What cannot be looked at counts.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
