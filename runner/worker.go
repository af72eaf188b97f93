package runner

// A worker does a task's work: sbx's own loop, or another agent.
type worker interface {
	// advance takes one step or more. When the worker says that it is done, it has
	// finish judge that. It returns nil when the run goes on.
	advance() error
}

type ownLoop struct{ *task }

func (l ownLoop) advance() error { return l.takeStep() }
