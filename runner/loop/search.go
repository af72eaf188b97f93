package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

type search struct {
	project
	pattern    *regexp.Regexp
	out        *page
	lines      lineReader
	full       bool
	unreadable int
}

func (p project) search(ctx context.Context, top, pattern string, out *page) (string, error) {
	s := search{project: p, out: out}
	var notes []string
	var err error
	// Models write \b for a word's edge, which JSON reads as a backspace.
	if s.pattern, err = regexp.Compile(strings.ReplaceAll(pattern, "\b", `\b`)); err != nil {
		notes = append(notes, "the pattern is not a regular expression, so it was taken as plain text")
		if s.pattern, err = regexp.Compile(regexp.QuoteMeta(pattern)); err != nil {
			return "", err
		}
	}
	err = fs.WalkDir(p.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		asked := name == top
		switch {
		case err != nil:
		case entry.IsDir() && !asked && p.isForeign(name):
			return fs.SkipDir
		case entry.Type().IsRegular(), asked && !entry.IsDir():
			err = s.file(ctx, name, asked)
		}
		switch {
		case s.full:
			return fs.SkipAll
		case asked || ctx.Err() != nil:
			return cmp.Or(context.Cause(ctx), err)
		case err != nil:
			s.unreadable++
		}
		return nil
	})
	if err = errors.Join(err, out.err); err != nil {
		return "", err
	}
	if s.full {
		notes = append(notes, "there are more: narrow the pattern or the path")
	} else if out.lines == 0 {
		notes = append(notes, ".git, .agent, dependency folders and binary files are searched only when they are the path")
	}
	if s.unreadable > 0 {
		notes = append(notes, fmt.Sprintf("unreadable paths: %d", s.unreadable))
	}
	if s.lines.overlong {
		notes = append(notes, "only the first MiB of longer lines was searched")
	}
	return strings.Join(slices.Insert(notes, 0, fmt.Sprintf("matching lines: %d", out.lines)), "\n"), nil
}

// isForeign reports whether a folder holds history, dependencies or a build cache.
func (p project) isForeign(dir string) bool {
	return among(path.Base(dir), ".git .hg .svn .agent node_modules vendor .venv __pycache__ .tox .yarn") ||
		slices.ContainsFunc([]string{"pyvenv.cfg", "CACHEDIR.TAG"}, func(marker string) bool {
			_, err := p.root.Lstat(path.Join(dir, marker))
			return err == nil
		})
}

func (s *search) file(ctx context.Context, name string, evenBinary bool) error {
	file, _, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if s.lines.start(file); !evenBinary && s.lines.binary() {
		return nil
	}
	for !s.full && s.lines.next(ctx) {
		if match := s.pattern.FindIndex(s.lines.line); match != nil {
			s.full = !s.out.add(fmt.Sprintf("%s:%d: %s", name, s.lines.number, around(s.lines.line, match[0])))
		}
	}
	return s.lines.err
}

// around returns the part of a long line that holds the match.
func around(line []byte, at int) string {
	const width = 240
	start := max(min(at-width/3, len(line)-width), 0)
	end := min(start+width, len(line))
	text := strings.ToValidUTF8(string(line[start:end]), "")
	if start > 0 {
		text = "…" + text
	}
	if end < len(line) {
		text += "…"
	}
	return text
}
