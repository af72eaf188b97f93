package runner

import (
	"os"
	"path/filepath"
	"time"

	"sbx/egress"
)

// pruneSent removes expired copies of what remote models were sent, now and then from time to time, from each run of
// the project that follows the same settings file. Nothing waits for it: what it leaves, a later start removes.
func (s *supervisor) pruneSent() {
	for thorough := false; ; thorough = true {
		s.steering.mu.Lock()
		keep, disputed := s.steering.approved.Network.KeepSent, s.steering.keepDisputed
		s.steering.mu.Unlock()
		for _, r := range s.Project.runsByFolder() {
			if sent := r.path(sentFolder); !disputed && s.keepsSent(sent) {
				if err := egress.PruneSent(sent, keep, thorough); err != nil {
					s.say("old copies of what remote models were sent could not be removed: %v", err)
				}
			}
		}
		wait := time.Second
		if thorough {
			wait = min(max(keep, wait), time.Hour)
		}
		if pause(s.ctx, wait) != nil {
			return
		}
	}
}

// keepsSent reports whether there is a folder at sent, and this run's keep_sent is that of its run too.
func (s *supervisor) keepsSent(sent string) bool {
	if _, err := os.Stat(sent); err != nil {
		return false
	}
	owner, err := s.Project.Run(filepath.Base(filepath.Dir(sent)))
	return err == nil && owner.Flags.Config == s.flags.Config
}
