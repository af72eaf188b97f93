package loop

import (
	"context"

	"sbx/internal/frame"
	"sbx/runner/step"
)

// Services are the loop's side of its conversations with the supervisor.
func Services(shell Shell) frame.Services {
	// An answer that cannot be sent has no one waiting for it.
	return frame.Services{
		step.ProposeService: serve(func(ctx context.Context, conn *frame.Conn, c step.Context) {
			_ = conn.Send(step.KindAnswer, Propose(ctx, c, func(retry step.Retry) { _ = conn.Send(step.KindProgress, retry) }))
		}),
		step.ActService: serve(func(ctx context.Context, conn *frame.Conn, order step.Order) {
			_ = conn.Send(step.KindAnswer, Act(ctx, order, shell, conn.Writer(step.KindProgress)))
		}),
	}
}

// serve reads a request, and ends its work when the supervisor hangs up.
func serve[Request any](do func(context.Context, *frame.Conn, Request)) func(*frame.Conn) {
	return func(conn *frame.Conn) {
		var request Request
		if conn.Receive(step.KindRequest, &request) != nil {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		go func() {
			_, _ = conn.Read()
			cancel()
		}()
		do(ctx, conn, request)
	}
}
