package limits

import (
	"cmp"
	"math/big"

	"sbx/internal/config"
	"sbx/internal/money"
)

// Usage is the tokens of one call. Output counts reasoning too.
type Usage struct {
	Input, Output int64
	// Parts of Input, each apart from the others.
	CacheRead, CacheWrite, CacheWriteHour int64

	tier   string       // the service tier that the reply names
	billed money.Micros // what the reply says that it cost, or zero
}

// withCacheInInput is for a server that should count cached tokens as part of the input, and shows that it does not.
func (u Usage) withCacheInInput() Usage {
	if cached := u.cached(); cached > u.Input {
		u.Input += cached
	}
	return u
}

func (u Usage) cached() int64 { return u.CacheRead + u.CacheWrite + u.CacheWriteHour }

// rates are the price of a million tokens of each kind, for one call.
type rates struct{ input, output, cacheRead, cacheWrite, cacheWriteHour money.Micros }

// ratesFor fills in what price leaves out with the most that providers charge.
func ratesFor(price *config.Price, api config.API, input int64) rates {
	if price.Long != nil && input > price.Long.Above {
		price = price.Long
	}
	write := price.Input
	if api == config.Messages {
		write += (write + 3) / 4
	}
	return rates{
		input: price.Input, output: price.Output, cacheRead: *cmp.Or(price.CacheRead, &price.Input),
		cacheWrite: *cmp.Or(price.CacheWrite, &write), cacheWriteHour: *cmp.Or(price.CacheWriteHour, new(2*price.Input)),
	}
}

// atTier returns nil for a service tier that has no price.
func atTier(price *config.Price, tier string) *config.Price {
	switch tier {
	case "", "auto", "default", "standard", "standard_only":
		return price
	case "flex":
		return cmp.Or(price.Flex, price)
	case "priority", "fast":
		return price.Priority
	}
	return nil
}

// cost is rounded up to a millionth of a dollar, and is at most money.Max.
func (r rates) cost(u Usage) money.Micros {
	const tokensPerPrice = 1_000_000
	cost := big.NewInt(tokensPerPrice - 1)
	add := func(tokens int64, rate money.Micros) {
		cost.Add(cost, new(big.Int).Mul(big.NewInt(tokens), big.NewInt(int64(rate))))
	}
	add(u.Input-u.cached(), r.input)
	add(u.CacheRead, r.cacheRead)
	add(u.CacheWrite, r.cacheWrite)
	add(u.CacheWriteHour, r.cacheWriteHour)
	add(u.Output, r.output)
	if cost.Div(cost, big.NewInt(tokensPerPrice)); cost.Cmp(big.NewInt(int64(money.Max))) > 0 {
		return money.Max
	}
	return money.Micros(cost.Int64())
}
