package limits

import (
	_ "embed"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"sbx/internal/config"
)

//go:generate go run ./pricegen prices.tsv

// table holds its licence and then a paragraph for each provider. A paragraph's first line has the
// provider's name, a pattern for its URLs, and the providers whose models it also serves. Each
// other line is a model: the terms that match its names, its window, and its prices, each
// after the day on which it begins. The first line that matches a name decides.
//
//go:embed prices.tsv
var table string

// makers are the providers whose prices hold at an endpoint that the table does not know, such as a gateway.
var makers = []string{"anthropic", "openai", "google", "x-ai", "deepseek", "mistral", "moonshotai"}

// A Listing is what the built-in table says of a model.
type Listing struct {
	Price   *config.Price // nil when it has none
	Context int           // the window in tokens, or zero
}

type provider struct {
	name     string
	urls     *regexp.Regexp
	searched []string
	models   func() []listedModel
}

type listedModel struct {
	matches func(name string) bool
	window  int
	prices  []string
}

// providers trusts the table's syntax, which its generator and a test check.
var providers = sync.OnceValue(func() (all []provider) {
	for _, paragraph := range strings.Split(table, "\n\n")[1:] {
		head, lines, _ := strings.Cut(paragraph, "\n")
		columns := strings.Split(head, "\t")
		all = append(all, provider{
			name: columns[0], urls: regexp.MustCompile("^(?:" + columns[1] + ")"), searched: append(columns[:1:1], strings.Fields(columns[2])...),
			models: sync.OnceValue(func() []listedModel { return readModels(lines) }),
		})
	}
	return all
})

func readModels(lines string) (models []listedModel) {
	for line := range strings.Lines(lines) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		window, _ := strconv.Atoi(columns[1])
		models = append(models, listedModel{matcher(strings.Split(columns[0], ",")), window, columns[2:]})
	}
	return models
}

// matcher reads terms that begin with = (the whole name), ^ (its start), $ (its end), * (any part), ~ (a pattern) or ! (a pattern that rules it out).
func matcher(terms []string) func(string) bool {
	patterns := map[string]*regexp.Regexp{}
	for _, term := range terms {
		if term[0] == '~' || term[0] == '!' {
			patterns[term] = regexp.MustCompile(term[1:])
		}
	}
	return func(name string) (matches bool) {
		for _, term := range terms {
			switch text := term[1:]; term[0] {
			case '=':
				matches = matches || name == text
			case '^':
				matches = matches || strings.HasPrefix(name, text)
			case '$':
				matches = matches || strings.HasSuffix(name, text)
			case '*':
				matches = matches || strings.Contains(name, text)
			case '~':
				matches = matches || patterns[term].MatchString(name)
			case '!':
				if patterns[term].MatchString(name) {
					return false
				}
			}
		}
		return matches
	}
}

// LookUp returns today's listing of the model of that name at that endpoint. It is empty for a model that is not known.
func LookUp(endpoint, name string) Listing { return lookUp(endpoint, name, today(time.Now())) }

func lookUp(endpoint, name, day string) Listing {
	all, searched := providers(), makers
	if i := slices.IndexFunc(all, func(p provider) bool { return p.urls.MatchString(strings.ToLower(endpoint)) }); i >= 0 {
		searched = all[i].searched
	}
	name = strings.TrimPrefix(strings.ToLower(name), "models/")
	for _, wanted := range searched {
		for _, m := range all[slices.IndexFunc(all, func(p provider) bool { return p.name == wanted })].models() {
			if m.matches(name) {
				return Listing{m.priceOn(day), m.window}
			}
		}
	}
	return Listing{}
}

func (m listedModel) priceOn(day string) (price *config.Price) {
	for _, column := range slices.Backward(m.prices) {
		if start := strings.IndexAny(column, "{n"); column[:start] <= day {
			if json.Unmarshal([]byte(column[start:]), &price) != nil {
				return nil
			}
			break
		}
	}
	return price
}
