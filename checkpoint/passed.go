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
