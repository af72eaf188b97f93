package egress

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
)

// maxWholeReply bounds a reply that is held, in the form in which it is streamed.
const maxWholeReply = 32 << 20

// A ReplyHook is called when a model begins to answer a call. It may block, and none of the reply is let through
// before it returns nil. Only if it calls read is the reply held until it is whole.
type ReplyHook func(call Call, read func() ([]byte, error)) error

func (x *exchange) showReply(reply *http.Response, hook ReplyHook) error {
	if hook == nil || x.call == nil || x.counts || reply.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	return hook(Call{Model: x.call.Model, Body: x.asSent}, func() ([]byte, error) {
		body, err := io.ReadAll(io.LimitReader(reply.Body, maxWholeReply+1))
		if err == nil && len(body) > maxWholeReply {
			err = fmt.Errorf("the reply is longer than the %d MiB that can be held for the person to see", maxWholeReply>>20)
		}
		reply.Body = struct {
			io.Reader
			io.Closer
		}{bytes.NewReader(body), reply.Body}
		return body, err
	})
}
