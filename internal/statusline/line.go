// Package statusline keeps a line on the terminal that says what the person is waiting for.
package statusline

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"sbx/internal/descriptor"
	"sbx/internal/program"
	"sbx/internal/render"
)

const (
	// patience is how long a wait lasts, with nothing printed, before it is shown.
	patience = time.Second
	tick     = patience / 4

	// The line is drawn from the cursor on, without wrapping, and the cursor goes back. So it spoils no output before it.
	erase, before, after = "\x1b[K", "\x1b7\x1b[?7l", "\x1b[?7h\x1b8"
)

// A Line is safe for concurrent use. The nil Line shows nothing.
type Line struct {
	paint func(text string) (done bool)

	mu      sync.Mutex
	timer   *time.Timer // runs only while a wait could be shown
	waits   []*wait     // outermost first
	detail  string      // shown in place of any wait
	holds   int
	printed time.Time
	shown   string
}

type wait struct {
	what  string
	began time.Time
}

// On returns a Line on file, or nil if that is no terminal that can erase one.
func On(file *os.File) *Line {
	if !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &Line{paint: func(text string) bool {
		if behind, _ := descriptor.InBackground(file); behind {
			return false
		}
		if text != "" {
			text = before + text + after
		}
		fmt.Fprint(file, erase+text)
		return true
	}}
}

// Begin starts a wait, such as "running the check". The line shows the innermost one that has lasted a second.
func (l *Line) Begin(what string) (done func()) {
	w := &wait{what, time.Now()}
	l.change(func() { l.waits = append(l.waits, w) })
	return func() {
		l.change(func() { l.waits = slices.DeleteFunc(l.waits, func(other *wait) bool { return other == w }) })
	}
}

// Show shows a detail, such as a bar, at once and until the next. The empty one takes it away.
func (l *Line) Show(detail string) { l.change(func() { l.detail = detail }) }

// Hold keeps the line away while something else has the terminal. That time is no wait, so all begin anew on release.
func (l *Line) Hold() (release func()) {
	l.change(func() { l.holds++ })
	return func() {
		l.change(func() {
			l.holds--
			for _, w := range l.waits {
				w.began = time.Now()
			}
		})
	}
}

// Above makes room for what write prints.
func (l *Line) Above(write func()) {
	if l == nil {
		write()
		return
	}
	l.change(func() {
		l.draw("")
		write()
		l.printed = time.Now()
	})
}

func (l *Line) change(how func()) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	how()
	l.draw(l.text())
	if l.timer == nil && l.holds == 0 && len(l.waits) > 0 {
		l.timer = time.AfterFunc(tick, func() { l.change(func() { l.timer = nil }) })
	}
}

func (l *Line) text() string {
	if l.holds > 0 {
		return ""
	}
	if l.detail != "" || time.Since(l.printed) < patience {
		return l.detail
	}
	for _, w := range slices.Backward(l.waits) {
		if lasted := time.Since(w.began); lasted >= patience {
			return fmt.Sprintf("%s: %s… %s", program.Name(), w.what, lasted.Truncate(time.Second))
		}
	}
	return ""
}

func (l *Line) draw(text string) {
	if text != l.shown && l.paint(render.Line(text, 200)) {
		l.shown = text
	}
}
