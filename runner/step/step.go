// Package step holds the messages between the supervisor and the loop. The loop is
// inside the container, so the supervisor trusts nothing that comes from it.
package step

import "time"

// A Context is all that the loop knows when it asks the model for an action.
type Context struct {
	Model      Model
	Number     int
	Task       string
	Check      string // the command that decides "done"; empty when there is none
	Guide      string // the role, and the other gates
	Briefing   string
	Skill      string
	ShortSkill string
	State      string
	Overrides  []Override
	Recent     []Past // oldest first
}

// A Model is where the loop sends its prompt.
type Model struct {
	Name          string
	Endpoint      string // ends in /v1 or the like, with no trailing slash
	API           API
	Remote        bool   // a hosted model, which gets less time to answer
	Key           string // a placeholder; empty when the model needs no key
	ContextTokens int
	ReplyTokens   int
	Proxy         string // URL of the proxy, which every request must use
	CA            []byte // PEM: the only root that the loop trusts
}

// An API is a wire format, named as in the settings. Any but these is the chat format.
type API string

// The formats.
const (
	Ollama    API = "ollama"
	Messages  API = "messages"
	Responses API = "responses"
	Gemini    API = "gemini"
)

// An Override is the person's correction of a recorded choice.
type Override struct {
	ID       string // such as C2
	Question string
	Choice   string
	Text     string
	Applied  bool // work done under it has passed its gates
}

// A Past is an earlier step, or a notice from the supervisor when Action.Tool is empty.
type Past struct {
	Number int
	Action Action
	Result string // a short line, such as "exit 1"; any further lines are advice for the model alone
	Output string // what the action printed, at most MaxExcerpt bytes, with cuts marked
	File   string // where the full output can be read, when there is such a file
}

// MaxExcerpt bounds Past.Output.
const MaxExcerpt = 48 << 10

// Tool names an action.
type Tool string

// The actions. The loop carries out the first five and the supervisor the rest.
const (
	Read   Tool = "read"
	Write  Tool = "write"
	Edit   Tool = "edit"
	Search Tool = "search"
	Run    Tool = "run"
	Choose Tool = "choose"
	State  Tool = "state"
	Done   Tool = "done"
)

// An Action is one structured reply of the model, in the form that the model is asked for.
type Action struct {
	Tool       Tool   `json:"tool"`
	Path       string `json:"path,omitempty"`    // read, write, edit; optional for search
	Start      int    `json:"start,omitempty"`   // read
	Lines      int    `json:"lines,omitempty"`   // read
	Content    string `json:"content,omitempty"` // write, state
	Old        string `json:"old,omitempty"`     // edit
	New        string `json:"new,omitempty"`     // edit
	Pattern    string `json:"pattern,omitempty"` // search
	Cmd        string `json:"cmd,omitempty"`     // run
	Question   string `json:"question,omitempty"`
	Choice     string `json:"choice,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Reversible bool   `json:"reversible,omitempty"`
	Undo       string `json:"undo,omitempty"`    // choose, optional
	Summary    string `json:"summary,omitempty"` // done
}

// MaxReply bounds the text of one reply of the model.
const MaxReply = 1 << 20

// A Reply is what the model said, in the form that a recording keeps. A native
// tool call is kept as the text of the equivalent action.
type Reply struct {
	Text   string `json:"reply"`
	CutOff bool   `json:"cut_off,omitempty"` // the model ran out of room
}

// A Proposal is the end of one attempt to get an action. At most one of Failure
// and Unreadable is set; Action counts only when neither is.
type Proposal struct {
	Failure      *Failure
	Unreadable   string // what was wrong with the reply and, on further lines, the format
	Action       Action
	Reply        Reply
	PromptTokens int // the loop's estimate
	Room         int // how many bytes of this action's output the next prompt can show whole
}

// A Failure means that no reply came, so no step was taken.
type Failure struct {
	Status  int // the last HTTP status, or zero
	Message string
}

// A Retry tells the person that a model call failed and will be made again.
type Retry struct {
	Attempt int
	Of      int
	Wait    time.Duration
	Cause   string
}

// An Order tells the loop to carry out an action.
type Order struct {
	Action   Action
	Dir      string // the project's path
	Room     int    // from the Proposal
	Timeout  time.Duration
	ReadOnly map[string]string // paths in Dir, with all below them, that no action may write, and what to do instead
}

// An Outcome is how an action ended. Its output has been sent before it.
type Outcome struct {
	Result string // as in a Past
	Failed bool
}
