package runner

// RecordPath returns the file that holds the project's own record: approvals and saved grants.
func (p *Project) RecordPath() string { return p.stateDir(recordFile) }
