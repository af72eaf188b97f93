package briefing

import (
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/models"
)

// These read the short forms in which settings are typed. The settings' own reader then judges the result.

func isNone(line string) bool {
	return slices.Contains([]string{"n", "no", "none", "never", "nothing"}, strings.ToLower(strings.Trim(line, " .")))
}

func asText(text string) any { return text }

func asNumber(text string) any {
	if whole, err := strconv.ParseInt(strings.TrimPrefix(text, "$"), 10, 64); err == nil {
		return whole
	}
	if number, err := strconv.ParseFloat(strings.TrimPrefix(text, "$"), 64); err == nil && strings.Contains(text, ".") {
		return number
	}
	return text
}

func asList(text string) []any {
	var items []any
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func entries(key string, entry config.Table) Answers { return Answers{key: []any{entry}} }

func secret(s config.Secret) Answers {
	return entries("secret", config.Table{"name": s.Name, "from": s.From, "hosts": asList(strings.Join(s.Hosts, ","))})
}

func readSecret(line string) (Answers, error) {
	named, from, _ := strings.Cut(line, " from=")
	words := strings.Fields(named)
	if len(words) < 2 {
		return nil, errors.New("write the name of the variable, and then the hosts that may receive it")
	}
	if from == "" {
		// The word is not repeated, since people paste a key where its name belongs.
		if from = "env:" + words[0]; os.Getenv(words[0]) == "" {
			return nil, errors.New("no variable of that name is set: set it and start again, which keeps your answers, or add from=env:NAME, from=file:PATH or from=cmd:COMMAND")
		}
	}
	return secret(config.Secret{Name: words[0], From: from, Hosts: words[1:]}), nil
}

func (f Facts) readModel(line string) (Answers, error) {
	if isNone(line) {
		return nil, nil
	}
	words := strings.Fields(line)
	var m models.Found
	if i := slices.IndexFunc(f.Models, func(m models.Found) bool { return m.Name == line }); i >= 0 {
		m = f.Models[i]
	} else {
		endpoint, err := config.ParseEndpoint(words[0])
		if err != nil || len(words) < 2 || len(words) > 3 {
			return nil, errors.New("write a name from the list, or a URL and a name, such as http://127.0.0.1:11434/v1 qwen3-coder")
		}
		m.Model = config.Model{Endpoint: endpoint, Name: words[1]}
		if m.Remote = !egress.IsLocal(m.Model); len(words) == 3 {
			address, err := url.Parse(endpoint)
			if err != nil || os.Getenv(words[2]) == "" {
				return nil, errors.New("the third word is no variable that is set: name the one that holds the key, and never the key itself")
			}
			m.Key = &config.Secret{Name: words[2], From: "env:" + words[2], Hosts: []string{address.Host}}
		}
	}
	var key Answers
	entry := config.Table{"name": m.Name, "endpoint": m.Endpoint, "api": string(m.API), "remote": m.Remote}
	if m.Key != nil {
		entry["secret"], key = m.Key.Name, secret(*m.Key)
	}
	maps.DeleteFunc(entry, func(_ string, value any) bool { return value == "" || value == false })
	return entries("model", entry).With(key), nil
}

func readLimit(line string) (Answers, error) {
	words := strings.Fields(strings.TrimPrefix(line, "request "))
	if len(words) < 2 {
		return nil, errors.New("write git, pull_requests, npm, pypi, cargo, oci or a method such as POST, and then where")
	}
	limit := Answers{words[0]: words[1]}
	if words[0] == strings.ToUpper(words[0]) {
		limit = Answers{"request": words[0] + " " + words[1]}
	}
	for _, word := range words[2:] {
		key, text, isPair := strings.Cut(word, "=")
		value := asNumber(text)
		switch {
		case !isPair:
			return nil, errors.New("after the target, write each as KEY=VALUE with no spaces, such as max=10")
		case strings.Contains(text, ",") || slices.Contains([]string{"branches", "tags", "into", "names", "channels", "options"}, key):
			value = asList(text)
		case text == "true" || text == "false":
			value = text == "true"
		}
		limit = limit.With(answer(key, value))
	}
	return entries("publish", limit), nil
}

func readClass(line string) (Answers, error) {
	words := strings.Fields(line)
	at := 1 + slices.IndexFunc(words[1:], func(word string) bool {
		return slices.Contains([]config.Reach{config.OnMachine, config.OnNetwork, config.ToNamed, config.ToPublic}, config.Reach(word))
	})
	if at == 0 || (words[at] == string(config.ToNamed)) != (at < len(words)-1) {
		return nil, errors.New("write a pattern and then how far it may travel, such as `data/** machine` or `src/** named api.example.test`")
	}
	class := Answers{"confidential": config.Table{strings.Join(words[:at], " "): words[at]}}
	return class.With(answer("network.named", asList(strings.Join(words[at+1:], ",")))), nil
}

func readChannel(line string) (Answers, error) {
	if isNone(line) {
		return nil, nil
	}
	if command, is := strings.CutPrefix(line, "cmd:"); is {
		return answer("notify.command", strings.TrimSpace(command)), nil
	}
	return answer("notify.webhook", line), nil
}

func readQuestion(line string) (Answers, error) {
	question, words, _ := strings.Cut(line, "?")
	if strings.TrimSpace(question) == "" || strings.TrimSpace(words) == "" {
		return nil, errors.New("write the question, a question mark and your answer, such as `Which currency? euros`")
	}
	return Answers{questionsKey: config.Table{question: words}}, nil
}
