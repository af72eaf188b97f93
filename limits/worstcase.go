package limits

import (
	"cmp"
	"context"
	"sort"

	"sbx/internal/config"
	"sbx/internal/money"
)

// All of these are in tokens.
const (
	// hiddenTokens covers what a server adds to a prompt. The rest has at most one token for each byte.
	hiddenTokens = 512
	// The output limit of a call when neither it nor its model sets one: in a format that
	// old models speak too, and in one whose limit has to cover long reasoning.
	shortReply, longReply = 4096, 32_000
	// longestReply is held where no limit can be set.
	longestReply = 128_000
	// ampleReply is the output limit below which a call waits for open holds before it is cut further.
	ampleReply = 16_000
	// leastReply is the lowest that an output limit is cut to. Some servers refuse less.
	leastReply = 16
)

// Reserve holds the worst case of a checked call, and sets the call's output limit to what that hold pays for.
func (c *Call) Reserve(ctx context.Context, account *Account) (*Hold, error) {
	asked := cmp.Or(c.output.limit, int64(c.terms.Reply), c.output.usual)
	least := min(asked, c.output.least)
	if c.terms.TakesNoLimit {
		asked, least = longestReply, longestReply
	}
	ample := max(min(asked, ampleReply), least)
	plan := func(room amount) (input, limit int64) {
		// An earlier count leans on the server to count alike each time, so it is the last resort.
		if input = c.content.input(c.size, 0); !c.worst(input, ample).within(room) {
			input = min(input, c.content.input(c.size, c.terms.Counts.saving(&c.content.history)))
		}
		affordable := sort.Search(int(asked), func(limit int) bool { return !c.worst(input, int64(limit)+1).within(room) })
		return input, max(int64(affordable), least)
	}
	hold, err := account.reserve(ctx, func(room amount) (amount, bool) {
		input, limit := plan(room)
		want := c.worst(input, limit)
		return want, limit >= ample && want.within(room)
	})
	if err != nil {
		return nil, err
	}
	input, limit := plan(hold.held)
	c.dialect.prepare(limit, c.terms, c.dearest(input))
	return hold, nil
}

func (c *Call) worst(input, limit int64) amount {
	output := min((limit+c.output.beside)*c.output.replies, maxTokens)
	worst := amount{tokens: input + output}
	if c.terms.Price != nil {
		worst.usd = min(c.dearest(input).cost(Usage{Input: input, Output: output})+c.content.fee, money.Max)
	}
	return worst
}

// dearest returns the highest input and output rates that the call can meet with up to that much input.
// A server may serve it at the standard tier, whichever it asks for.
func (c *Call) dearest(input int64) (most rates) {
	if c.terms.Price == nil {
		return most
	}
	for _, price := range []*config.Price{c.terms.Price, atTier(c.terms.Price, c.content.tier)} {
		for _, r := range []rates{ratesFor(price, c.api, 0), ratesFor(price, c.api, input)} {
			most.input, most.output = max(most.input, r.input, r.cacheRead), max(most.output, r.output)
			if c.content.marksCache || c.api != config.Messages { // the others write unasked
				most.input = max(most.input, r.cacheWrite)
			}
			if c.content.cachesForAnHour {
				most.input = max(most.input, r.cacheWriteHour)
			}
		}
	}
	return most
}

// Settle charges a reserved call by the usage that its server reported, and returns the charge.
func (c *Call) Settle(hold *Hold, usage Usage) (money.Micros, error) {
	c.terms.Counts.learn(&c.content.history, usage.Input)
	cost := amount{tokens: usage.Input + usage.Output}
	if standard := c.terms.Price; standard != nil {
		asked := atTier(standard, c.content.tier)
		price := cmp.Or(atTier(standard, cmp.Or(usage.tier, c.content.tier)), asked)
		cost.usd = max(min(ratesFor(price, c.api, usage.Input).cost(usage)+c.content.fee, money.Max), usage.billed)
		if c.terms.Routes && usage.billed > 0 {
			cost.usd = usage.billed
		}
	}
	return cost.usd, hold.settle(cost)
}
