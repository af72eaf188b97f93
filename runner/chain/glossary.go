package chain

import (
	"slices"
	"strings"
)

const mostTerms = 1000

// A phrase is a term, or words to avoid in its place.
type phrase struct {
	words   []string
	instead string // empty for a term
}

// A glossary holds phrases by the stem of their first word, the longest first.
type glossary map[string][]phrase

// stem makes a word and its regular plural alike.
func stem(word string) string {
	if len(word) <= 3 || strings.HasSuffix(word, "ss") {
		return word
	}
	if root, is := strings.CutSuffix(word, "ies"); is {
		return root + "y"
	}
	for _, ending := range []string{"sses", "xes", "ches", "shes"} {
		if strings.HasSuffix(word, ending) {
			return strings.TrimSuffix(word, "es")
		}
	}
	return strings.TrimSuffix(word, "s")
}

func stems(text string) []string {
	all := words(text)
	for i, word := range all {
		all[i] = stem(word)
	}
	return all
}

// add reports whether the phrase is new, or else agrees on being no term.
func (g glossary) add(text, instead string) bool {
	p := phrase{stems(text), instead}
	others := g[p.words[0]]
	if i := slices.IndexFunc(others, func(other phrase) bool { return slices.Equal(other.words, p.words) }); i >= 0 {
		return instead != "" && others[i].instead != ""
	}
	g[p.words[0]] = append(others, p)
	slices.SortStableFunc(g[p.words[0]], func(a, b phrase) int { return len(b.words) - len(a.words) })
	return true
}

// readGlossary returns the terms of a design, which need have none.
func (a *audit) readGlossary(p *page) glossary {
	g := glossary{}
	h, _ := p.section(glossaryTitle)
	count := 0
	for _, r := range p.rows(h.line, h.end) {
		term, avoided := r.cell(0), list(r.cell(2))
		if count += 1 + len(avoided); count > mostTerms {
			a.fail(r.place, "a glossary holds at most %d terms and words to avoid", mostTerms)
			break
		}
		if len(r.cells) < 4 || anchor(term) == "" || r.cell(1) == "" || r.cell(3) == "" {
			a.fail(r.place, "a row of the glossary needs four cells: term, meaning, words to avoid (or -), and name in the code")
			continue
		}
		a.require(g.add(term, ""), r.place, "%q is in the glossary already", term)
		for _, synonym := range avoided {
			a.require(g.add(synonym, term), r.place, "%q is a term, so it cannot be a word to avoid", synonym)
		}
	}
	return g
}

// checkWords finds synonyms in text, but for its code and the parts of a longer term.
func (a *audit) checkWords(at place, text string, g glossary) {
	text = codeSpan().ReplaceAllString(text, " `0` ")
	written, said := words(text), stems(text)
	for i := 0; i < len(said); i++ {
		for _, p := range g[said[i]] {
			if end := i + len(p.words); end <= len(said) && slices.Equal(said[i:end], p.words) {
				a.require(p.instead == "", at, "it says %q, where the glossary has %q", strings.Join(written[i:end], " "), p.instead)
				i = end - 1
				break
			}
		}
	}
}
