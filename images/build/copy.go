package build

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"sbx/images/layer"
	"sbx/internal/render"
)

func (p *progress) copy(ctx context.Context, in instruction) error {
	t, err := p.planCopy(ctx, in)
	if err != nil {
		return err
	}
	sum, err := t.carry(ctx, nil)
	if err != nil {
		return err
	}
	return p.write(ctx, in, []any{sum, t.urls, t.checksum}, func(w *layer.Writer) error {
		for _, address := range t.urls {
			if err := p.download(ctx, t, address, w); err != nil {
				return err
			}
		}
		return t.carryUnchanged(ctx, w, sum)
	})
}

func (p *progress) planCopy(ctx context.Context, in instruction) (t transfer, err error) {
	env, last := p.variables(), len(in.words)-1
	words, err := p.expandAll([]string{in.words[last], in.flag("chmod"), in.flag("checksum")}, env)
	if err != nil {
		return t, err
	}
	if t.from, err = p.source(ctx, in.flag("from")); err != nil {
		return t, err
	}
	to, mode := words[0], words[1]
	there, err := p.Store.View(p.Image).Find(p.inside(to))
	if err != nil {
		return t, err
	}
	if t.checksum, err = parseChecksum(words[2]); err != nil {
		return t, err
	}
	t.to, t.extracts = "/"+there.Path, in.verb == "ADD"
	t.toFolder = there.IsDir() || t.to == "/" || strings.HasSuffix(to, "/") || path.Base(to) == "."
	if mode != "" {
		bits, err := strconv.ParseUint(mode, 8, 12)
		if err != nil {
			return t, fmt.Errorf("--chmod=%s is not supported: write it in octal", render.Line(mode, 40))
		}
		t.mode = new(int64(bits))
	}
	for _, word := range in.words[:last] {
		if err := p.addSource(&t, in, word); err != nil {
			return t, err
		}
	}
	switch sources := len(t.names) + len(t.documents) + len(t.urls); {
	case sources > 1 && !t.toFolder:
		return t, errors.New("with several sources, the destination must end in /")
	case sources == 0:
		p.Say("no file of the build's matches: " + render.Line(in.Original, 100))
	case t.checksum != "" && len(t.urls) == 0:
		return t, errors.New("--checksum is only for a URL")
	}
	return t, nil
}

func (p *progress) addSource(t *transfer, in instruction, word string) (err error) {
	if marker, _ := parser.ParseHeredoc(word); marker != nil && len(t.documents) < len(in.Heredocs) {
		document := in.Heredocs[len(t.documents)]
		if document.Content = content(document); document.Expand {
			lex := shell.NewLex('\\')
			lex.SkipProcessQuotes = true
			document.Content, err = expandWithin(maxDocument, lex, document.Content, p.variables())
		}
		t.documents = append(t.documents, document)
		return err
	}
	if word, err = p.expand(word, p.variables()); err != nil {
		return err
	}
	location, _, _ := strings.Cut(word, "#")
	switch isURL := strings.Contains(word, "://"); {
	case isURL && !t.extracts:
		return errors.New("COPY takes no URL: use ADD")
	case t.extracts && (strings.HasPrefix(word, "git@") || isURL && (!strings.HasPrefix(word, "http") || strings.HasSuffix(location, ".git"))):
		return errors.New("ADD of a git repository is not supported: use RUN git clone")
	case isURL:
		t.urls = append(t.urls, word)
	case strings.ContainsAny(word, "*?["):
		var names []string
		names, err = t.from.Glob(word)
		t.names = append(t.names, names...)
	default:
		t.names = append(t.names, word)
	}
	return err
}
