package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"sbx/e2e/rig"
)

const finisherAddress = "127.0.0.1:8448"

// otherAgent is the profile of an agent that calls its model 100 times, and changes a file each time.
const otherAgent = `headless = ["sh", "-ec", """for i in $(seq 100); do
	curl -sf --noproxy '' -o /dev/null "$URL" -d '{"model": "finisher", "messages": [{"role": "user", "content": "'$i'"}]}'; echo $i >called
done"""]
[[backend]]
api = "chat"
env = { URL = "{endpoint}/chat/completions" }
`

// benchOccasional times the commands that begin a project, answer a run and prove it, with a model that is done at once.
func (m *machine) benchOccasional() error {
	listener, err := net.Listen("tcp", finisherAddress)
	if err != nil {
		return err
	}
	defer listener.Close()
	go func() { _ = http.Serve(listener, http.HandlerFunc(rig.Do("done", "summary", "the cart is slow"))) }() // until the listener closes
	projects, err := m.makeBothSizes("new")
	err = errors.Join(err,
		os.WriteFile(m.path("home/done.jsonl"), takingNotes(0), 0o644),
		os.WriteFile(m.path("home/choose.jsonl"), calling("sbx choose Where$i? notes/ --reason there"), 0o644),
		os.WriteFile(m.path("home/state.jsonl"), calling("sbx state At$i"), 0o644),
		m.do("", "sh", "-ec", `mkdir -p .config/sbx/agents; printf %s "$1" >.config/sbx/agents/other.toml`, "-", otherAgent)(),
		m.do("", "sh", "-ec", `echo 'goal = "Take notes"
			check = "true"' >answers.toml
			mkdir fixture; echo slow >fixture/cart; echo '{"defects": [{"id": "slow", "file": "cart"}]}' >fixture/defects.json`)())
	if err != nil {
		return err
	}
	return printTables(m.occasional(projects[0]), m.occasional(projects[1]))
}

// calling is a recording of one step that leaves the file called, if command succeeds 100 times.
func calling(command string) []byte {
	return append([]byte(rig.Action("run", "cmd", "for i in $(seq 100); do "+command+" || exit; done; touch called")+"\n"), takingNotes(0)...)
}

func (m *machine) occasional(project string) table {
	const endpoint = "http://" + finisherAddress + "/v1"
	shell := func(script string) func() error { return m.do(project, "sh", "-ec", script) }
	sbx := m.timer(project)
	return table{fmt.Sprintf("Now and then, in a project of %s files, ms", m.countFiles(project)), 3, []trial{
		{name: "`sbx version`", measure: sbx("version")},
		{name: "`sbx init --answers`", prepare: shell("rm -f BRIEFING.md; : >sbx.toml; sbx approve --yes"), measure: sbx("init", "--answers", "../answers.toml")},
		{name: "`sbx approve --yes`", prepare: shell(`sed -i '1i env.A = "b"' sbx.toml`), measure: sbx("approve", "--yes")},
		{name: "`sbx doctor`", measure: sbx("doctor")},
		{name: "`sbx proceed`, to the check and the end", prepare: shell("sbx up --supervision action --replay ../done.jsonl notes || test $? = 6"), measure: sbx("proceed")},
		{name: "A new run of `--agent`, a script with 100 steps", measure: sbx("up", "--agent", "other", "--check", "grep 100 called", "--endpoint", endpoint, "--model", "finisher", "call")},
		{name: "A new run that calls `sbx choose` 100 times", measure: sbx("up", "--check", "test -e called", "--replay", "../choose.jsonl", "choose")},
		{name: "A new run that calls `sbx state` 100 times", measure: sbx("up", "--check", "test -e called", "--replay", "../state.jsonl", "state")},
		{name: "`sbx prove`", measure: sbx("prove")},
		{name: "`sbx qualify`, on one fixture", measure: sbx("qualify", "--endpoint", endpoint, "--model", "finisher", "../fixture")},
		{name: "`sbx harness`, for one step", measure: sbx("harness", "--workdir", ".", "--task", "take notes", "--endpoint", endpoint, "--model", "finisher")},
	}}
}
