package machine

// A Finding is the result of one trial.
type Finding struct {
	Name   string `json:"name"`
	Result string `json:"result"` // Fine, Lacking or Broken
	Detail string `json:"detail"`
}

// What a trial can find.
const (
	Fine    = "ok"
	Lacking = "note" // runs can start without it
	Broken  = "broken"
)

// Judge returns a Finding that is Fine, or Broken by err.
func Judge(name, detail string, err error) Finding {
	if err != nil {
		return Finding{name, Broken, err.Error()}
	}
	return Finding{name, Fine, detail}
}
