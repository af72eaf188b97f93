package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/e2e/rig"
)

const (
	editorAddress = "127.0.0.1:8447"
	loopSteps     = 12
)

// An editor is a model that answers at once, has one file changed loopSteps times, and notes when it is asked.
type editor struct {
	mu    sync.Mutex
	asked []time.Time
}

func (e *editor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the run fails if this does
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.Method != http.MethodPost {
		http.NotFound(w, r)
	} else if e.asked = append(e.asked, time.Now()); len(e.asked) <= loopSteps {
		rig.Sh(editOne+"; echo "+fmt.Sprint(len(e.asked)))(w, r)
	} else {
		rig.Done()(w, r)
	}
}

// pace measures the median time from one question of a loop to the next.
func (e *editor) pace(loop func() error) func() (float64, error) {
	return func() (float64, error) {
		err := loop()
		e.mu.Lock()
		defer e.mu.Unlock()
		if err != nil || len(e.asked) != loopSteps+1 {
			return 0, errors.Join(err, fmt.Errorf("the model was asked %d times", len(e.asked)))
		}
		var gaps []time.Duration
		for i, then := range e.asked[:loopSteps] {
			gaps = append(gaps, e.asked[i+1].Sub(then))
		}
		e.asked = nil
		return median(gaps).Seconds() * 1000, nil
	}
}

// benchLoop times a whole step beside the least that a loop with no sandbox does.
func (m *machine) benchLoop(project, title string) error {
	listener, err := net.Listen("tcp", editorAddress)
	if err != nil {
		return err
	}
	defer listener.Close()
	model, url := &editor{}, "http://"+editorAddress+"/v1"
	go func() { _ = http.Serve(listener, model) }() // until the listener closes
	bare := func() error {
		for step := 0; ; step++ {
			reply, err := http.Post(url, "application/json", strings.NewReader("{}"))
			if err != nil {
				return err
			}
			if err := reply.Body.Close(); err != nil || step == loopSteps {
				return err
			}
			if err := m.do(project, "sh", "-ec", editOne+"; "+commitAll)(); err != nil {
				return err
			}
		}
	}
	task := []string{"edit"}
	sealed := func() error {
		defer func() { task = []string{"--continue", "edit"} }()
		return m.do(project, slices.Concat([]string{"sbx", "up", "--endpoint", url, "--model", "editor", "--check", ""}, task)...)()
	}
	return printTables(table{title + "a whole step, ms", 3, []trial{
		{name: "sbx's loop", measure: model.pace(sealed)},
		{name: "No sandbox, and `git add -A && git commit`", measure: model.pace(bare)},
	}})
}

// benchExec times a command in a container that is up, which the project must have.
func (m *machine) benchExec(project, title string) error {
	if err := m.startDocker(); err != nil {
		return err
	}
	if err := m.loadImage("docker"); err != nil {
		return err
	}
	err := m.do("", "docker", "run", "--detach", "--name", project, "--network", "none", "--volume", m.path("home/"+project)+":/work", image, "sleep", "3000")()
	if err != nil {
		return err
	}
	err = printTables(table{title + "running, ms", rounds, []trial{
		{name: "`sbx exec -- true`", measure: timed(m.do(project, "sbx", "exec", "--", "true"))},
		{name: "`docker exec`", measure: timed(m.do(project, "docker", "exec", project, "true"))},
	}})
	return errors.Join(err, m.do("", "docker", "rm", "--force", project)())
}
