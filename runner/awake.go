package runner

import (
	"errors"
	"time"

	"sbx/runner/session"
)

// stayAwake keeps the machine from idle sleep until the run ends, if that takes longer than grace.
func (s *supervisor) stayAwake(grace time.Duration) {
	go func() {
		if pause(s.ctx, grace) != nil {
			return
		}
		release, err := session.StayAwake(s.ctx, "run "+s.Name+" is working")
		if err == nil {
			<-s.ctx.Done()
			release()
		} else if !errors.Is(err, session.ErrNoLogind) && s.ctx.Err() == nil {
			s.say("this machine may go to sleep during the run: %v", err)
		}
	}()
}
