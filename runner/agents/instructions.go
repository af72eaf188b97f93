package agents

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/config"
)

const (
	maxInstruction   = 1 << 20
	mostInstructions = 500
)

// ReadInstructions returns the person's instruction files, by their path in home. It takes only
// prose, by the name of the file that any link leads to, since logins are kept beside them.
func (p *Profile) ReadInstructions(home, project string) (files map[string]string, leftOut []string, err error) {
	files = map[string]string{}
	for _, pattern := range p.Instructions {
		names, _ := fs.Glob(os.DirFS(home), pattern) // the pattern has been checked
		for _, name := range names {
			file := filepath.Join(home, name)
			target, err := filepath.EvalSymlinks(file)
			// What lies in the project may be confidential, and a clone decides where its links lead.
			if err != nil || config.InProject(project, file) || !slices.Contains([]string{".md", ".txt"}, filepath.Ext(target)) {
				leftOut = append(leftOut, "~/"+name)
				continue
			}
			if files[name], err = config.ReadText(target, maxInstruction); err != nil {
				return nil, nil, fmt.Errorf("read your instructions for %s: %w", p.Name, err)
			}
			if len(files) > mostInstructions {
				return nil, nil, fmt.Errorf("there are more than %d instruction files: name fewer in the profile of %s", mostInstructions, p.Name)
			}
		}
	}
	return files, leftOut, nil
}
