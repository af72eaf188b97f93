package limits

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sort"

	"github.com/tidwall/gjson"

	"sbx/internal/config"
	"sbx/internal/money"
)

const (
	// hiddenTokens covers what a server adds to a prompt. The rest has at most one token for each byte.
	hiddenTokens = 512
	// defaultReply is the output limit of a priced call when neither it nor its model sets one.
	defaultReply = 4096
	// leastReply is the lowest that an output limit is cut to. Some servers refuse less.
	leastReply = 16
)

// A dialect is what one wire format does with a request and its reply.
type dialect interface {
	// check refuses content that would make the server fetch something. With
	// strict, it refuses all whose cost the request's size and output limit do not bound.
	check(strict bool) error
	// output returns the limit asked for, or zero, and the number of replies that it applies to.
	output() (limit, replies int64)
	// limitOutput puts limit in every field that the server may obey.
	limitOutput(limit int64, terms Terms)
	meter(contentType string) *Meter
}

// Terms are what a model's calls are held to.
type Terms struct {
	Price  *config.Price // nil when calls are free
	Remote bool
	Reply  int // the output limit of a priced call that sets none
	// RefusesMaxTokens says that the server is known to obey max_completion_tokens.
	// Many ignore that field, so all others are sent max_tokens too.
	RefusesMaxTokens bool
}

// A Call is one request to a model.
type Call struct {
	Model   string
	fields  object
	size    int64
	dialect dialect
}

// ParseCall reads a request's body. Its errors are safe to show to the sender.
func ParseCall(api config.API, body []byte) (*Call, error) {
	// This also bounds the depth of nesting, which gjson does not.
	if !json.Valid(body) {
		return nil, errors.New("the body is not valid JSON")
	}
	fields, err := readObject(gjson.ParseBytes(body), "the body")
	if err != nil {
		return nil, err
	}
	if fields["model"].Type != gjson.String {
		return nil, errors.New("the body names no model")
	}
	call := &Call{Model: fields["model"].Str, fields: fields, size: int64(len(body))}
	switch api {
	case config.Chat:
		call.dialect, err = parseChat(fields)
	case config.Ollama:
		call.dialect, err = parseOllama(fields)
	default:
		err = fmt.Errorf("sbx cannot meter the %q wire format", api)
	}
	return call, err
}

// Check refuses a call that asks for more than a reply to its own content.
func (c *Call) Check(terms Terms) error { return c.dialect.check(terms.Remote || terms.Price != nil) }

// Reserve holds the worst case of a checked, priced call, and sets the call's output
// limit to what that hold pays for.
func (c *Call) Reserve(account *Account, terms Terms) (*Hold, error) {
	asked, replies := c.dialect.output()
	asked = cmp.Or(asked, int64(terms.Reply), defaultReply)
	worst := func(limit int64) money.Micros {
		return Usage{Input: c.size + hiddenTokens, Output: limit * replies}.Cost(*terms.Price)
	}
	hold, err := account.Reserve(worst(min(asked, leastReply)), worst(asked))
	if err != nil {
		return nil, err
	}
	affordable := sort.Search(int(asked), func(limit int) bool { return worst(int64(limit)+1) > hold.Amount })
	c.dialect.limitOutput(int64(affordable), terms)
	return hold, nil
}

// Body is what to send: the fields that were checked, and no others.
func (c *Call) Body() string { return c.fields.String() }

// Meter returns a meter for the reply's body.
func (c *Call) Meter(contentType string) *Meter { return c.dialect.meter(contentType) }

// checkTools lets through only tools that the caller runs itself.
func checkTools(fields object) error {
	return eachObject(fields["tools"], "tools", func(tool object) error {
		if kind := tool["type"].Str; kind != "function" {
			return fmt.Errorf("a tool of type %.60q runs at the provider, out of sbx's sight: use only function tools", kind)
		}
		return nil
	})
}
