package limits

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"sbx/internal/config"
	"sbx/internal/money"
)

// The most that providers count for one image, whatever its size in bytes.
const smallImage, largeImage = 8_000, 50_000

// builtInTool is the most that a provider adds to a prompt for a tool that it defines and the caller runs.
const builtInTool = 4_000

// How many tools the provider may run for one call, and how often it may use each: when the call does not say, and at most.
const mostTools, usualUses, mostUses = 16, 5, 50

// widestWindow is held for a model with long-context prices, whose listed window may be the narrower of two.
const widestWindow = 1 << 20

// An inspection gathers what a request's content can be billed as, and refuses what has no bound.
type inspection struct {
	terms  *Terms
	strict bool // the model is remote or priced

	extra                       int64  // input tokens beyond one for each byte, or fewer
	unbounded                   string // what could fill the model's whole window
	marksCache, cachesForAnHour bool
	tier                        string
	fee                         money.Micros
	charged                     []string // what the fee is for
	largestTool                 int64    // in bytes
	toolReferences              int64
	uncounted                   int64    // what is held beside a count, which may leave it out
	stated                      []string // the tools that the person's own worst case stands for

	// Each use of a tool that the provider runs, and each compaction, is another pass of the model over its whole window.
	tools, compactions int64
	uses               int64        // the most that the call asks for, of each tool
	useFee             money.Micros // for one use of each
}

// input bounds the input tokens of a request of that size.
func (in *inspection) input(size int64) int64 {
	bound := size + hiddenTokens + in.extra + in.referencedTools()
	if in.unbounded != "" {
		bound = min(bound, max(in.window(), size+hiddenTokens))
	}
	for _, tool := range in.stated {
		bound += in.terms.WorstCases[tool].Input
	}
	return bound
}

// referencedTools bounds what the provider puts in place of references to tools. No count is promised to include that.
func (in *inspection) referencedTools() int64 { return in.toolReferences * in.largestTool }

func (in *inspection) window() int64 {
	window := int64(in.terms.Context)
	if price := in.terms.Price; price != nil && price.Long != nil && window <= price.Long.Above {
		return max(window, widestWindow)
	}
	return window
}

func (in *inspection) finish() error {
	switch price := in.terms.Price; {
	case !in.strict:
	case atTier(cmp.Or(price, &config.Price{Priority: &config.Price{}}), in.tier) == nil:
		return fmt.Errorf("the service tier %.60q has no price: leave it out, or ask for priority and set priority = { input = …, output = … } in the model's price", in.tier)
	case (in.unbounded != "" || in.tools > 0) && in.window() == 0:
		return fmt.Errorf("%s could fill the model's window, whose size sbx does not know: set context in its [[model]]", cmp.Or(in.unbounded, "the provider's own tool"))
	}
	return nil
}

// unpriced refuses what is called name on the wire, unless the person has set a fee for it.
func (in *inspection) unpriced(what, name string) error {
	fee, allowed := in.terms.Fees[name]
	if !allowed {
		return fmt.Errorf("sbx cannot tell what %s %.60q would cost or reach: leave it out, or allow it with fees = { %.60[2]q = USD } in the model's [[model]]", what, name)
	}
	if !slices.Contains(in.charged, name) {
		in.charged, in.fee = append(in.charged, name), min(in.fee+fee, money.Max)
	}
	return nil
}

// hosted is unpriced for what has the server fetch or run something, and add the result to the input.
func (in *inspection) hosted(what, name string) error {
	in.fillsWindow(fmt.Sprintf("%s %.60q", what, name))
	return in.unpriced(what, name)
}

// hostedTool is for one that the provider may run any number of times, so that only the person can say what it may cost.
func (in *inspection) hostedTool(kind string) error {
	worst, allowed := in.terms.WorstCases[kind]
	switch {
	case !allowed && !in.strict:
		return in.unpriced("the provider's own tool", kind)
	case !allowed:
		return fmt.Errorf("the provider's own tool %.60q takes no bound on its uses: leave it out, or state the most that it adds to one call "+
			"with worst_case = { %.60[1]q = { usd = USD, input = TOKENS } } in the model's [[model]]", kind)
	case !slices.Contains(in.stated, kind):
		in.stated, in.fee = append(in.stated, kind), min(in.fee+worst.USD, money.Max)
	}
	return nil
}

// boundedTool is for one whose uses a toolBounder can bound. The call asks for that many, or says nothing with zero.
func (in *inspection) boundedTool(kind string, uses int64) error {
	fee, allowed := in.terms.Fees[kind]
	if !allowed {
		return in.unpriced("the provider's own tool", kind)
	}
	if in.tools++; in.tools > mostTools {
		return fmt.Errorf("a call may have at most %d of the provider's own tools", mostTools)
	}
	in.extra += builtInTool
	in.uses, in.useFee = min(max(in.uses, cmp.Or(max(uses, 0), usualUses)), mostUses), min(in.useFee+fee, money.Max)
	return nil
}

func (in *inspection) otherContent(kind string) error { return in.hosted("content of type", kind) }

func (in *inspection) fillsWindow(what string) {
	in.unbounded = what
	in.extra += in.window()
}

// image counts one that is sent inline.
func (in *inspection) image(data gjson.Result, tokens int64) {
	in.extra, in.uncounted = in.extra+tokens-int64(len(data.Str)), in.uncounted+tokens
}

// imageURL counts an image of OpenAI's formats.
func (in *inspection) imageURL(url gjson.Result) error {
	if !strings.HasPrefix(url.Str, "data:") {
		return in.hosted("an image that the server fetches, as", "image_url")
	}
	if !strings.HasPrefix(mediaTypeIn(url.Str), "image/") {
		return in.inlineFile(url.Str)
	}
	in.image(url, largeImage)
	return nil
}

// inlineFile counts data of OpenAI's formats that may be a document.
func (in *inspection) inlineFile(data string) error {
	if kind := mediaTypeIn(data); strings.HasPrefix(kind, "audio/") || strings.HasPrefix(kind, "video/") {
		return in.otherContent(kind)
	}
	in.fillsWindow("a document")
	return nil
}

// mediaTypeIn returns the type that a data: URL states, or "".
func mediaTypeIn(data string) string {
	rest, isData := strings.CutPrefix(data, "data:")
	if end := strings.IndexAny(rest, ";,"); isData && end >= 0 {
		return strings.ToLower(strings.TrimSpace(rest[:end]))
	}
	return ""
}

// fields refuses a field of o that is not among the known ones, which are separated by white space. It notes a cache mark.
func (in *inspection) fields(o object, known string) error {
	if !in.strict {
		return nil
	}
	for key := range o {
		if o.has(key) && !isAmong(key, known) {
			if err := in.unpriced("the field", key); err != nil {
				return err
			}
		}
	}
	return in.cacheMark(o)
}

func (in *inspection) cacheMark(o object) error {
	if !o.has("cache_control") {
		return nil
	}
	mark, err := lowerCase.object(o["cache_control"], "cache_control")
	in.marksCache = true
	switch ttl := mark["ttl"].String(); ttl {
	case "", "5m":
	case "1h":
		in.cachesForAnHour = true
	default:
		return in.unpriced("the cache lifetime", ttl)
	}
	return err
}

// setting refuses a value of o's key that is not among the known ones.
func (in *inspection) setting(o object, key, known string) error {
	if value := o[key].String(); in.strict && value != "" && !isAmong(value, known) {
		return in.unpriced("the "+key, value)
	}
	return nil
}

// clientTool notes a tool that the caller runs itself.
func (in *inspection) clientTool(tool object) error {
	in.largestTool = max(in.largestTool, tool.size())
	return in.cacheMark(tool)
}

// functionTools lets through the tools of the chat formats that the caller runs itself.
func (in *inspection) functionTools(tools gjson.Result) error {
	return lowerCase.each(tools, "tools", func(tool object) error {
		if kind := tool["type"].Str; kind != "function" && kind != "custom" {
			return in.hostedTool(kind)
		}
		return in.clientTool(tool)
	})
}

func isAmong(word, words string) bool {
	for known := range strings.FieldsSeq(words) {
		if word == known {
			return true
		}
	}
	return false
}

// isURL tells an address from inline data, which is base64 with or without a data: head.
func isURL(text string) bool { return strings.Contains(text, ":") && !strings.HasPrefix(text, "data:") }
