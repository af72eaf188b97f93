package checkpoint

// Shed frees the memory that a large workspace takes for each file, wherever over keep names are held.
// The next snapshot still looks only at what has changed. What cannot be written to disk stays in memory.
func (w *Workspace) Shed(keep int) {
	w.mu.calls.Lock()
	defer w.mu.calls.Unlock()
	if w.closed {
		return
	}
	_ = w.project.Shed(keep)
	for _, p := range w.parts {
		_ = p.folder.Shed(keep)
	}
	w.forest.Shed(keep)
	held := 0
	for _, folder := range w.commits.folders {
		held += len(folder.entries)
	}
	if held > keep {
		clear(w.commits.folders)
	}
}
