package limits

import (
	"errors"

	"github.com/tidwall/gjson"
)

const completionFields = `model prompt n_predict max_tokens stream temperature top_k top_p min_p typical_p seed stop repeat_penalty repeat_last_n
	presence_penalty frequency_penalty grammar json_schema logit_bias n_probs n_keep cache_prompt ignore_eos`

// completion is a request to llama.cpp's own /completion.
type completion struct{ fields object }

func parseCompletion(call *Call) (c completion, err error) {
	call.output.limit, err = call.fields.limit("n_predict", "max_tokens")
	return completion{call.fields}, err
}

func (c completion) check(in *inspection) error {
	if in.strict && c.fields["prompt"].Type != gjson.String {
		return errors.New("prompt must be one string, since each of a list gets a reply of its own")
	}
	return in.fields(c.fields, completionFields)
}

func (c completion) prepare(limit int64, _ Terms, _ rates) {
	delete(c.fields, "max_tokens")
	c.fields.setInteger("n_predict", limit)
}

func (completion) read(m *Meter, data []byte) {
	reply := parseReply(data, `"tokens_predicted"`)
	input, hasInput := tokens(reply.Get("tokens_evaluated"))
	if output, hasOutput := tokens(reply.Get("tokens_predicted")); hasInput && hasOutput && reply.Get("stop").Bool() {
		m.usage, m.ended = Usage{Input: input, Output: output}, true
	}
}
