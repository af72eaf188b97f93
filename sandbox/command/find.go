package command

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Variable returns the value that env gives name.
func Variable(env []string, name string) (value string) {
	for _, variable := range env {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

// Find returns the program that a shell in dir, with the variables env, would run for name.
func Find(name, dir string, env []string) (string, error) {
	try := func(path string) (string, error) {
		if filepath.IsAbs(path) {
			return exec.LookPath(path)
		}
		_, err := exec.LookPath(filepath.Clean(dir) + "/" + path)
		return path, err
	}
	if strings.Contains(name, "/") {
		return try(name)
	}
	for _, folder := range filepath.SplitList(Variable(env, "PATH")) {
		if path, err := try(filepath.Clean(folder) + "/" + name); err == nil {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}

// NotStarted is the Exit of a command whose program could not be run.
func NotStarted(name string, err error) Exit {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return Exit{Status: NotFound, NotStarted: name + ": not found in the container"}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return Exit{Status: NotRunnable, NotStarted: name + ": " + err.Error()}
}

// StatusOf returns how a process ended, as a shell reports it.
func StatusOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
