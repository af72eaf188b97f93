package checkpoint

// PassedFile is PersonsFile with the work of the finished tasks. Nothing that has yet to pass its gates is in it.
func (w *Workspace) PassedFile(path string, limit int64) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.readAtMost(w.state.Handed.Tree, path, limit)
}

// Finished says where the last finished task went.
func (w *Workspace) Finished() Handed {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Handed(w.state.Handed.Done)
}

// InheritPassed has a new fork count as finished what the run from had finished at the fork's snapshot.
func (w *Workspace) InheritPassed(from Options, id string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return withRun(from, func(r *run) error {
		at, err := r.find(id)
		if err != nil {
			return err
		}
		next, had := w.state, at.Handed
		next.Handed = handed{Tree: had.Tree, AgentHead: had.AgentHead, Done: had.Done, Head: had.Head, Sum: workSum(nil, had.AgentHead), Finished: true}
		return w.save(next)
	})
}
