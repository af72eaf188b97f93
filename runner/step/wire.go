package step

import "sbx/internal/frame"

// The loop's services. Each takes one request, reports progress, and gives one answer.
const (
	ProposeService = "propose" // a Context; a Retry for each failed call; a Proposal
	ActService     = "act"     // an Order; the action's output; an Outcome
)

// The frames of both services.
const (
	KindRequest frame.Kind = iota + 1
	KindProgress
	KindAnswer
)

// Call is the supervisor's side of either service.
func Call(conn *frame.Conn, request any, progress func(frame.Frame) error, answer any) error {
	if err := conn.Send(KindRequest, request); err != nil {
		return err
	}
	for {
		next, err := conn.Read()
		switch {
		case err != nil:
			return err
		case next.Kind == KindAnswer:
			return next.Decode(answer)
		case next.Kind != KindProgress:
			return frame.Unexpected(next)
		}
		if err := progress(next); err != nil {
			return err
		}
	}
}
