package trace

import "io/fs"

// A Record is where a decision stands.
type Record struct {
	ID, File         string
	Accepted, OneWay bool
	ApprovedBy       string
}

// CheckDecisions checks the decisions of the project in root alone, against any ledger.
func CheckDecisions(root fs.FS, ledger Ledger) (records []Record, findings []Finding) {
	r := &Report{ledger: ledger, statuses: map[string]string{}}
	for _, d := range r.readDecisions(root) {
		r.checkDecision(d)
		records = append(records, Record{d.keys["id"], d.file, d.keys["status"] == accepted, d.keys["door"] == "one-way", d.keys["approved_by"]})
	}
	return records, r.Findings
}
