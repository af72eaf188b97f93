package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/money"
)

// The source's prices are of three kinds. Any other stops the generator.
var (
	tokenKeys = strings.Fields("input_mtok output_mtok cache_read_mtok cache_write_mtok cache_write_1h_mtok")
	// refusedKeys are for what the meters refuse, or what costs no more than text.
	refusedKeys = strings.Fields(`web_searches_kcount storage_searches_kcount input_audio_mtok input_video_mtok
		cache_audio_read_mtok cache_image_read_mtok input_image_mtok`)
	// unmeteredKeys can be billed for a plain call, so a model with one is left with no price.
	unmeteredKeys = strings.Fields(`output_audio_mtok output_image_mtok output_video_mtok output_reasoning_mtok output_citation_mtok
		requests_kcount audio_hours input_audio_hours input_document_kpages input_annotated_document_kpages input_text_messages_kcount input_mchars`)
)

type model struct {
	ID       string
	Match    match
	Window   int64 `json:"context_window"`
	Prices   periods
	Variants []period `json:"price_variants"`
}

type period struct {
	Prices     rates
	Constraint struct {
		Date string `json:"start_date"`
		Time string `json:"start_time"`
	}
	When struct {
		Tier string `json:"service_tier"`
	}
}

type periods []period

func (p *periods) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]period)(p))
	}
	*p = periods{{}}
	return json.Unmarshal(data, &(*p)[0].Prices)
}

type rates map[string]rate

type rate struct {
	Base  float64
	Tiers []struct {
		Start int64
		Price float64
	}
}

func (r *rate) UnmarshalJSON(data []byte) error {
	type tiered rate
	if data[0] == '{' {
		return json.Unmarshal(data, (*tiered)(r))
	}
	return json.Unmarshal(data, &r.Base)
}

func (m model) line() (string, error) {
	terms, err := m.Match.terms()
	if err != nil {
		return "", err
	}
	days := []string{firstDay}
	for _, p := range slices.Concat(m.Prices, m.Variants) {
		days = append(days, max(p.Constraint.Date, firstDay))
	}
	slices.Sort(days)
	line, last := fmt.Sprintf("%s\t%d", strings.Join(terms, ","), m.Window), "null"
	if strings.Count(line, ",") != len(terms)-1 {
		return "", fmt.Errorf("one of %q has a comma", terms)
	}
	for _, day := range slices.Compact(days) {
		price, err := m.priceOn(day)
		if err != nil {
			return "", err
		}
		if text, _ := json.Marshal(price); string(text) != last { // amounts always encode
			last = string(text)
			line += "\t" + strings.TrimPrefix(day, firstDay) + last
		}
	}
	return line, nil
}

// priceOn returns nil when the day's price does not cover every call. Of prices by the hour, it takes the dearest.
func (m model) priceOn(day string) (*config.Price, error) {
	standard := rates{}
	for _, p := range m.Prices {
		switch {
		case p.Constraint.Time != "":
			for key, r := range p.Prices {
				if r.Base > standard[key].Base {
					standard[key] = r
				}
			}
		case p.Constraint.Date <= day:
			standard = maps.Clone(p.Prices)
		}
	}
	price, err := standard.price()
	if price == nil || strings.Contains(m.ID, "search") { // these run searches, whatever the call says
		return nil, err
	}
	tiers := map[string]**config.Price{"priority": &price.Priority, "flex": &price.Flex}
	for _, v := range slices.Backward(m.Variants) { // of those in force, the first holds
		if tier := tiers[v.When.Tier]; tier != nil && v.Constraint.Date <= day {
			merged := maps.Clone(standard)
			maps.Copy(merged, v.Prices)
			if *tier, err = merged.price(); err != nil {
				return nil, err
			}
		}
	}
	return price, nil
}

func (r rates) price() (*config.Price, error) {
	var above int64
	metered := r["input_mtok"].Base > 0 && r["output_mtok"].Base > 0
	for key, rate := range r {
		if !slices.Contains(slices.Concat(tokenKeys, refusedKeys, unmeteredKeys), key) {
			return nil, fmt.Errorf("the price %s is of a kind that is not known", key)
		}
		metered = metered && !slices.Contains(unmeteredKeys, key)
		for _, tier := range rate.Tiers {
			if above != 0 && above != tier.Start {
				return nil, fmt.Errorf("%s has a second threshold", key)
			}
			above = tier.Start
		}
	}
	if !metered {
		return nil, nil
	}
	price := r.at(false)
	if above > 0 {
		price.Long = r.at(true)
		price.Long.Above = above
	}
	return price, nil
}

func (r rates) at(long bool) *config.Price {
	amount := func(key string) *money.Micros {
		rate, listed := r[key]
		if !listed {
			return nil
		}
		if long && len(rate.Tiers) > 0 {
			rate.Base = rate.Tiers[0].Price
		}
		const noise = 1e-3 // of binary fractions, which is not to be rounded up
		return new(money.Micros(math.Ceil(rate.Base*float64(money.Dollar) - noise)))
	}
	return &config.Price{
		Input: *amount("input_mtok"), Output: *amount("output_mtok"),
		CacheRead: amount("cache_read_mtok"), CacheWrite: amount("cache_write_mtok"), CacheWriteHour: amount("cache_write_1h_mtok"),
	}
}
