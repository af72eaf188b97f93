package rig

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Each of these tests gets the altered program under a name of its own, and with that a clock of its own.
var alteredTests = []string{
	"TestSoakAClockThatJumps", "TestBoundsOnTheTimeThatGitTakes", "TestBoundsOnTheTimeThatABuildStepTakes", "TestBoundsOfMoreThanADiskMayHold",
}

// buildAltered makes an sbx that has the files of testdata/clock in its main package, and MiB in place of GiB in its two
// largest bounds, unless none of its tests is to run. An overlay on package time would have everything compiled again.
func buildAltered(dir, top string) error {
	if !slices.ContainsFunc(alteredTests, willRun) || runtime.GOARCH != "amd64" {
		return nil
	}
	top, err := filepath.Abs(top)
	replaced := map[string]string{}
	for _, name := range []string{"clock.go", "clock_amd64.s"} {
		replaced[filepath.Join(top, "cmd/sbx", name)] = filepath.Join(top, "e2e/rig/testdata/clock", name)
	}
	for _, name := range []string{"images/pull.go", "runner/disk.go"} {
		source, lowered := filepath.Join(top, name), filepath.Join(dir, filepath.Base(name))
		text, unread := os.ReadFile(source)
		err = errors.Join(err, unread, os.WriteFile(lowered, bytes.ReplaceAll(text, []byte("128 << 30"), []byte("128 << 20")), 0o644))
		replaced[source] = lowered
	}
	overlay, _ := json.Marshal(fields{"Replace": replaced}) // plain values
	path := filepath.Join(dir, "sbx-altered")
	if err := errors.Join(err, os.WriteFile(path+".json", overlay, 0o644)); err != nil {
		return err
	}
	err = build(path, "CGO_ENABLED=0", "GOFLAGS=-trimpath -overlay="+path+".json")
	for _, test := range alteredTests {
		err = errors.Join(err, os.Link(path, filepath.Join(dir, "sbx-"+test)))
	}
	return err
}

// UseAltered has the world run that sbx.
func (w *World) UseAltered() {
	w.T.Helper()
	test, _, _ := strings.Cut(w.T.Name(), "/")
	if w.binary = Binary() + "-" + test; !w.Exists(w.binary) {
		Missing(w.T, "the altered sbx, which takes amd64 and the test's name in alteredTests")
	}
}

// ShiftClock makes the wall clock of the world's sbx, supervisor and init alike, wrong by so much from now on.
// It holds at once for those that were started since the first call. The worlds of one test share a clock.
func (w *World) ShiftClock(by time.Duration) { w.setClocks(by, 0) }

// SkipAhead is ShiftClock for the clock that timers follow, as if so much more time had passed since the start.
func (w *World) SkipAhead(by time.Duration) { w.setClocks(0, by) }

func (w *World) setClocks(wall, steady time.Duration) {
	w.T.Helper()
	w.UseAltered()
	file, err := os.OpenFile(w.binary+".shift", os.O_WRONLY|os.O_CREATE, 0o644)
	w.Must(err)
	w.Must(errors.Join(binary.Write(file, binary.NativeEndian, []int64{int64(wall.Seconds()), int64(steady.Seconds())}), file.Close()))
}
