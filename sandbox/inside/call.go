package inside

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/hashicorp/yamux"

	"sbx/internal/frame"
)

// Where sbx is inside every container.
const (
	Programs = "/.sbx/bin"
	Program  = Programs + "/sbx"
)

// CallService is the supervisor's service to which init passes each Call.
const CallService = "call"

// MaxCall bounds the request of a Call.
const MaxCall = 64 << 10

const (
	callSocket = "@sbx"
	// callPatience is how long a caller may take to send its request, while others wait.
	callPatience = 5 * time.Second
)

// A Reply is the supervisor's answer to a Call.
type Reply struct{ Text, Problem string }

// Here reports whether this process is the sbx that programs in a container find on PATH.
func Here() bool {
	path, _ := os.Executable() // then it is not known to be
	return path == Program
}

// Call sends request from any process in the container to the supervisor, and returns its answer.
func Call(request []byte) (string, error) {
	if len(request) > MaxCall {
		return "", fmt.Errorf("the message has %d bytes, and may have %d: shorten it", len(request), MaxCall)
	}
	if !Here() {
		return "", errors.New("this works only inside one of sbx's containers")
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: callSocket})
	if err != nil {
		return "", fmt.Errorf("reach the supervisor: %w", err)
	}
	defer conn.Close()
	_, err = conn.Write(request)
	var reply Reply
	if err := errors.Join(err, conn.CloseWrite(), frame.New(conn).Receive(kindProblem, &reply)); err != nil {
		return "", fmt.Errorf("the supervisor did not answer: %w", err)
	}
	if reply.Problem != "" {
		return "", errors.New(reply.Problem)
	}
	return reply.Text, nil
}

// AnswerCall is the supervisor's side of CallService.
func AnswerCall(conn *frame.Conn, handle func(request []byte) (string, error)) {
	request, err := conn.Read()
	if err != nil || len(request.Data) > MaxCall {
		return
	}
	var reply Reply
	if reply.Text, err = handle(request.Data); err != nil {
		reply.Problem = err.Error()
	}
	_ = conn.Send(kindProblem, reply) // the caller may have gone
}

// passCalls takes callers one at a time, so that no number of them can burden the supervisor.
func passCalls(callers net.Listener, session *yamux.Session) {
	for !session.IsClosed() {
		caller, err := callers.Accept()
		if err != nil { // out of descriptors, for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		_ = passCall(caller, session) // the caller finds that it got no answer
		_ = caller.Close()
	}
}

func passCall(caller net.Conn, session *yamux.Session) error {
	_ = caller.SetReadDeadline(time.Now().Add(callPatience))
	request, err := io.ReadAll(io.LimitReader(caller, MaxCall+1))
	if err != nil {
		return err
	}
	stream, err := session.Open()
	if err != nil {
		return err
	}
	conn, err := frame.Open(stream, CallService)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Write(kindQuestion, request); err != nil {
		return err
	}
	reply, err := conn.Read()
	if err != nil {
		return err
	}
	_ = caller.SetWriteDeadline(time.Now().Add(callPatience))
	return frame.New(caller).Write(reply.Kind, reply.Data)
}
