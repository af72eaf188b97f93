package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"sbx/e2e/rig"
)

// meterSettings has one server as a priced model on its first port, and as an ordinary host on its second.
const meterSettings = `budget = { usd = 100000, daily_usd = 100000 }
network = { allow = ["POST localhost:8445/**"], keep_sent = %q }
[[model]]
name = "claude-opus-5"
endpoint = "http://127.0.0.1:8444/v1"
remote = true
`

// benchMeter sends the same large call through the proxy with and without the meter.
func (m *machine) benchMeter() error {
	for _, address := range []string{"127.0.0.1:8444", "127.0.0.1:8445"} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		go func() { _ = http.Serve(listener, http.HandlerFunc(answerCall)) }() // until the listener closes
	}
	call, err := json.Marshal(rig.Conversation("claude-opus-5", 0, 400_000))
	if err != nil {
		return err
	}
	for project, keep := range map[string]string{"metered": "0", "copied": "7d"} {
		settings := m.path("home/" + project + ".toml")
		if err := errors.Join(m.do("", "mkdir", project)(), os.WriteFile(m.path("home/"+project+"/call.json"), call, 0o644),
			os.WriteFile(settings, fmt.Appendf(nil, meterSettings, keep), 0o644)); err != nil {
			return err
		}
		if _, err := m.holdOpen(project, "--config", settings); err != nil {
			return err
		}
	}
	through := func(name, project, port string) trial {
		return trial{name: name, measure: func() (float64, error) { return m.medianCall(project, port) }}
	}
	return printTables(table{"A 400 kB call and its reply through the proxy, ms", 15, []trial{
		through("Not metered", "metered", "8445"),
		through("Metered, with a durable reservation", "metered", "8444"),
		through("Metered, and a copy kept (`keep_sent`)", "copied", "8444"),
	}})
}

func answerCall(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"usage":{"input_tokens":100000,"output_tokens":500}}`)
	}
}

// medianCall makes calls one after another on one connection.
func (m *machine) medianCall(project, port string) (float64, error) {
	output, err := m.command(project, "sbx", "exec", "--", "curl", "-sS", "--fail", "-o", "/dev/null", "-w", "%{time_total} ",
		"--data-binary", "@call.json", "http://127.0.0.1:"+port+"/v1/messages?limit=[1-21]").Output()
	if err != nil {
		return 0, fmt.Errorf("curl: %w: %s", err, output)
	}
	seconds, err := strconv.ParseFloat(median(strings.Fields(string(output))), 64) // all have the same number of digits
	return seconds * 1000, err
}
