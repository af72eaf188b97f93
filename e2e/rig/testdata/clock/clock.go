package main

import (
	"os"
	"syscall"
	"unsafe"
)

var shift *int64 // seconds for the wall clock and then for the steady one, shared with the test

// shiftClock puts shiftedClock in the place of the kernel's clock_gettime, which Go calls through a variable.
func shiftClock()

func shiftedClock()

// Init comes here while it still sees the host's files.
func init() {
	program, _ := os.Executable()
	file, err := os.Open(program + ".shift")
	if err != nil {
		return
	}
	defer file.Close()
	shared, err := syscall.Mmap(int(file.Fd()), 0, 16, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	shift = (*int64)(unsafe.Pointer(&shared[0]))
	shiftClock()
}
