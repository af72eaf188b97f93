package native

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const selfPath = "/proc/self/exe"

// ownProgram returns the path by which to run this same program as init.
//
// Init's program can be reached from inside through /proc, so it must not be
// writable there. Run by its name, it is found through the container's copy of the
// mounts, which init makes read-only; selfPath would lead to the host's. Once an
// upgrade has replaced the file, a sealed copy in memory stands in.
func ownProgram() (path string, release func(), err error) {
	running, err := os.Stat(selfPath)
	if err != nil {
		return "", nil, err
	}
	if path, err = os.Executable(); err != nil {
		return "", nil, err
	}
	if named, err := os.Stat(path); err == nil && os.SameFile(running, named) {
		return path, func() {}, nil
	}
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return "", nil, err
	}
	copied := os.NewFile(uintptr(fd), "sbx")
	release = func() { _ = copied.Close() }
	if err := fillAndSeal(copied); err != nil {
		release()
		return "", nil, err
	}
	return "/proc/self/fd/" + strconv.Itoa(fd), release, nil
}

func fillAndSeal(copied *os.File) error {
	original, err := os.Open(selfPath)
	if err != nil {
		return err
	}
	defer original.Close()
	if _, err := io.Copy(copied, original); err != nil {
		return err
	}
	_, err = unix.FcntlInt(copied.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_WRITE)
	return err
}
