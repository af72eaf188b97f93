package main

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"sbx/e2e/rig"
)

// benchAudit has `sbx audit` read a run of a million lines.
func (m *machine) benchAudit() error {
	if err := m.do("small", "sbx", "up", "--name", "long", "--", "true")(); err != nil {
		return err
	}
	var status rig.Status
	output, err := m.command("small", "sbx", "status", "--json").Output()
	if err := errors.Join(err, json.Unmarshal(output, &status)); err != nil {
		return err
	}
	if err := rig.WriteRun(status.Record, 1_000_000); err != nil {
		return err
	}
	return printTables(table{"`sbx audit` of a million lines", 5, []trial{
		{name: "Time, ms", measure: timed(m.do("small", "sbx", "audit"))},
		{name: "Peak memory, MiB", measure: func() (float64, error) {
			// A child's peak begins at its parent's, so a small program must be the parent.
			output, err := m.command("small", "sh", "-c", "/usr/bin/time -f %M sbx audit 2>&1 >/dev/null").Output()
			kib, unread := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
			return kib / 1024, errors.Join(err, unread)
		}},
	}})
}
