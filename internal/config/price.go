package config

import "sbx/internal/money"

// A Price is the cost of a million tokens. A nil part is not set.
type Price struct {
	Input          money.Micros  `json:"input"`
	Output         money.Micros  `json:"output"`
	CacheRead      *money.Micros `json:"cache_read,omitempty"`
	CacheWrite     *money.Micros `json:"cache_write,omitempty"`
	CacheWriteHour *money.Micros `json:"cache_write_1h,omitempty"`

	Long  *Price `json:"long,omitempty"`  // for the whole of a call whose input is more than its Above
	Above int64  `json:"above,omitempty"` // in tokens

	Priority *Price `json:"priority,omitempty"` // for a call that asks for the priority tier, or for fast output
	Flex     *Price `json:"flex,omitempty"`
}

// A WorstCase is the most that one of a provider's tools adds to a call, as the person states it.
type WorstCase struct {
	USD   money.Micros `json:"usd"`   // beyond the price of Input
	Input int64        `json:"input"` // in tokens
}

// worstCaseKey is the schema's name for each table under worst_case.
const worstCaseKey = "model.worst_case.TOOL"

// withPriceTables adds to tables the keys that bound what a model's call costs. Each table of a price reads into the Price that the one above it made.
func withPriceTables(model *Model, tables map[string]fields) map[string]fields {
	add := func(key string, price func() *Price) fields {
		tables[key] = fields{
			"input":          func(v value) { price().Input = v.dollars() },
			"output":         func(v value) { price().Output = v.dollars() },
			"cache_read":     func(v value) { price().CacheRead = new(v.dollars()) },
			"cache_write":    func(v value) { price().CacheWrite = new(v.dollars()) },
			"cache_write_1h": func(v value) { price().CacheWriteHour = new(v.dollars()) },
		}
		return tables[key]
	}
	addWithLong := func(key string, price func() *Price) fields {
		add(key+".long", func() *Price { return price().Long })["above"] = func(v value) { price().Long.Above = int64(v.count()) }
		add(key, price)["long"] = func(v value) { price().Long = new(Price); v.table("above", "input", "output") }
		return tables[key]
	}
	standard := addWithLong("model.price", func() *Price { return model.Price })
	standard["priority"] = func(v value) { model.Price.Priority = new(Price); v.table("input", "output") }
	standard["flex"] = func(v value) { model.Price.Flex = new(Price); v.table("input", "output") }
	addWithLong("model.price.priority", func() *Price { return model.Price.Priority })
	addWithLong("model.price.flex", func() *Price { return model.Price.Flex })

	var worst WorstCase
	tables[worstCaseKey] = fields{
		"usd":   func(v value) { worst.USD = v.dollars() },
		"input": func(v value) { worst.Input = int64(v.count()) },
	}
	tables["model"]["worst_case"] = func(v value) {
		model.WorstCases = map[string]WorstCase{}
		for name, entry := range v.entries("{ googleSearch = { usd = 0.35, input = 100000 } }") {
			entry.table("usd", "input")
			model.WorstCases[name] = worst
		}
	}
	tables["model"]["count_tokens"] = func(v value) { model.CountTokens = new(v.boolean()) }
	return tables
}

func (v value) fees() map[string]money.Micros {
	fees := map[string]money.Micros{}
	for name, entry := range v.entries("{ web_search = 0.25 }") {
		fees[name] = entry.dollars()
	}
	return fees
}
