package sandbox

import (
	"errors"

	"sbx/internal/frame"
	"sbx/sandbox/inside"
)

// OnCall has handle answer each inside.Call from now on, one at a time. A request is the
// agent's, and at most inside.MaxCall bytes long.
func (c *Container) OnCall(handle func(request []byte) (string, error)) { c.handler.Store(&handle) }

// serveCalls takes the conversations that init begins, until the container ends.
func (c *Container) serveCalls() {
	services := frame.Services{inside.CallService: func(conn *frame.Conn) {
		inside.AnswerCall(conn, func(request []byte) (string, error) {
			if handle := c.handler.Load(); handle != nil {
				return (*handle)(request)
			}
			return "", errors.New("the supervisor takes no calls from this container")
		})
	}}
	for {
		stream, err := c.session.Accept()
		if err != nil {
			return
		}
		services.Serve(stream)
	}
}
