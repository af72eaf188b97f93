package runner

import (
	"context"
	"fmt"
	"sync"

	"sbx/egress"
	"sbx/runner/notify"
)

// Headline words a state so that it can follow a run's name.
func (s State) Headline() string {
	switch s {
	case Running:
		return "is working"
	case Done:
		return "is done"
	case Stopped:
		return "was stopped"
	case AtLimit:
		return "reached its limit"
	case Paused:
		return "is paused on its budget"
	case GateFailed:
		return "did not pass"
	case Failed:
		return "failed"
	}
	return "is " + string(s)
}

// notices are how a task reaches a person who has walked away.
type notices struct {
	messenger *notify.Messenger // nil until the task has started
	mu        sync.Mutex
	closed    bool
	sending   sync.WaitGroup
}

// openNotices refuses a webhook that cannot be used, while the person is still there to hear of it.
func (s *supervisor) openNotices() error {
	messenger := &notify.Messenger{Notify: s.settings.Notify, Project: s.Project.Path}
	address, err := messenger.WebhookURL()
	if err != nil {
		return err
	}
	if address != nil {
		policy := s.Project.policyOf(s.settings, nil)
		policy.Record = s.record
		if hook, err := egress.NewWebhook(s.ctx, policy, address); err != nil {
			s.say("the webhook at %s gets no notices: %v", address.Host, err)
		} else {
			messenger.Post = hook.Post
		}
	}
	s.notices.messenger = messenger
	if every := messenger.Every; every > 0 {
		go func() {
			for pause(s.ctx, every) == nil {
				text := s.standing(Running)
				s.console.Say(text)
				s.notify(notify.Progress, Running, text)
			}
		}()
	}
	return nil
}

func (s *supervisor) standing(state State) string {
	return fmt.Sprintf("run %s %s at step %d, with %s spent", s.Name, state.Headline(), s.currentStep(), s.spent())
}

// warn tells the person something by every way that they chose. None of it may come from inside.
func (s *supervisor) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	s.note("%s", text)
	s.notify(notify.Warning, Running, "run "+s.Name+": "+text)
}

// notify does not wait for the delivery.
func (s *supervisor) notify(event notify.Event, state State, text string) {
	notice := notify.Notice{Event: event, Run: s.Name, State: string(state), Step: s.currentStep(), Spent: s.spent(), Text: text}
	s.notices.mu.Lock()
	defer s.notices.mu.Unlock()
	if s.notices.messenger == nil || s.notices.closed {
		return
	}
	s.notices.sending.Go(func() {
		if err := s.notices.messenger.Send(context.WithoutCancel(s.ctx), notice); err != nil {
			s.note("a notice was not delivered: %v", err)
		}
	})
}

// closeNotices tells of the run's end, and returns once every notice has been tried.
// Whoever stopped a run knows that, and waits for it.
func (s *supervisor) closeNotices(state State) {
	switch state {
	case Stopped:
	case Done, GateFailed, Failed:
		s.notify(notify.End, state, s.standing(state))
	default:
		s.notify(notify.Pause, state, s.standing(state))
	}
	s.notices.mu.Lock()
	s.notices.closed = true
	s.notices.mu.Unlock()
	s.notices.sending.Wait()
}
