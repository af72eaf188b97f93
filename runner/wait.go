package runner

import (
	"fmt"
	"time"
)

// progress shows a line until the next one, where the person has a terminal. The empty line takes it away.
func (s *supervisor) progress(line string) {
	if s.console.Progress != nil {
		s.console.Progress(line)
	}
}

// awhile shows what the run waits for, and for how long, once that has taken a second. The function that it returns ends that.
func (s *supervisor) awhile(what string) (done func()) {
	began, over, cleared := time.Now(), make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(time.Second, func() {
		defer close(cleared)
		defer s.progress("")
		for {
			s.progress(fmt.Sprintf("sbx: %s… %s", what, time.Since(began).Round(time.Second)))
			select {
			case <-over:
				return
			case <-time.After(time.Second):
			}
		}
	})
	return func() {
		if close(over); !timer.Stop() {
			<-cleared
		}
	}
}
