package chain

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
	"sbx/runner/plan"
)

const mostSources = 500

var unapproved = lazy.Regexp(`(?i)^[\s*_>-]*status[*_]*:[\s*_"']*(draft|proposed|rejected|superseded)\b`)

// FindSources returns the documents at these paths of the project. Of those in a folder, it leaves out the ones that say they are not approved.
func (p Project) FindSources(paths []string) (sources, leftOut []string, err error) {
	a := p.audit(nil)
	written := append(plan.Files(), SourcesFile, RoadmapFile, InterviewFile, QuestionsFile)
	for _, top := range paths {
		if !p.Has(top) {
			return nil, nil, fmt.Errorf("%s is not in the project, or is ignored or hidden: name documents that git would keep", render.Name(top))
		}
		err := fs.WalkDir(p.Root, top, func(file string, entry fs.DirEntry, err error) error {
			isText := slices.Contains([]string{".md", ".markdown", ".txt", ".rst", ".adoc"}, strings.ToLower(path.Ext(file)))
			switch named := file == top; {
			case err != nil:
				return err
			case entry.IsDir() && !named && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
				return fs.SkipDir
			case entry.IsDir() || slices.Contains(written, file) || slices.Contains(sources, file) || !named && (!isText || !entry.Type().IsRegular()):
			case len(sources) == mostSources:
				return fmt.Errorf("there are more than %d documents: name fewer", mostSources)
			case strings.ContainsAny(file, "|#,;`") || file != render.Name(file):
				a.fail(place{file, 0}, "a name with | # , ; or ` cannot be cited: rename it")
			case a.page(file) != nil:
				lines := a.page(file).raw
				if i := slices.IndexFunc(lines[:min(len(lines), 20)], unapproved().MatchString); i < 0 {
					sources = append(sources, file)
				} else if leftOut = append(leftOut, file); named {
					a.fail(place{file, i + 1}, "it says that it is not approved: change its status, or leave it out")
				}
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if err := a.refusal(); err != nil || len(sources) > 0 {
		return sources, leftOut, err
	}
	return nil, nil, fmt.Errorf("%s holds no approved document: sbx reads text, such as .md and .txt files", render.Some(paths))
}

// sum is the same however a document's lines end.
func (p *page) sum() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(p.raw, "\n"))))
}

func (a *audit) manifest() string {
	var text strings.Builder
	text.WriteString("# Sources\n\n| Document | SHA-256 of its text |\n|---|---|\n")
	for _, p := range a.designs() {
		fmt.Fprintf(&text, "| %s | %s |\n", p.file, p.sum())
	}
	return text.String()
}

// readManifest takes the sources from their manifest, and finds those that have changed since.
func (a *audit) readManifest() {
	p := a.page(SourcesFile)
	if p == nil {
		return
	}
	for _, r := range p.rows(0, len(p.lines)) {
		file := strings.Trim(r.cells[0], "` \t")
		a.Sources = append(a.Sources, file)
		if source := a.page(file); source != nil {
			a.require(source.sum() == r.cell(1), r.place, "%s has changed since the plan was derived: if the plan still holds, put %s here", file, source.sum())
		}
	}
	a.require(len(a.Sources) > 0, p.at(1), "it lists no document")
}
