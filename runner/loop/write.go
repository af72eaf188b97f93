package loop

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"sbx/runner/step"
)

// maxEdited bounds a file that edit holds in memory.
const maxEdited = 16 << 20

func (p project) write(name string, action step.Action) (string, error) {
	if err := p.checkWritable(name); err != nil {
		return "", err
	}
	if strings.HasSuffix(action.Path, "/") {
		return "", errors.New("that names a folder\nWrite a file in it, and the folder is made")
	}
	if err := p.root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return "", err
	}
	content := action.Content
	if old, err := p.text(name); err == nil && allCRLF(old) { // replace reports what is wrong with the name
		content = withCRLF(content)
	}
	return fmt.Sprintf("wrote %d bytes", len(content)), p.replace(name, content)
}

// A model sees no carriage returns, and so writes none.
func withCRLF(text string) string {
	return strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(text)
}

func allCRLF(text string) bool {
	crlf := strings.Count(text, "\r\n")
	return crlf > 0 && crlf == strings.Count(text, "\n")
}

func (p project) text(name string) (string, error) {
	file, _, err := p.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxEdited+1))
	if len(data) > maxEdited {
		return "", fmt.Errorf("it is larger than %d MiB\nChange it with a command", maxEdited>>20)
	}
	return string(data), err
}

func (p project) edit(name string, action step.Action) (string, error) {
	if err := p.checkWritable(name); err != nil {
		return "", err
	}
	text, err := p.text(name)
	if err != nil {
		return "", err
	}
	before, after := action.Old, action.New
	if allCRLF(text) || strings.Contains(text, "\r\n") && !strings.Contains(text, before) {
		before, after = withCRLF(before), withCRLF(after)
	}
	at := strings.Index(text, before)
	switch {
	case at < 0 || before == "":
		return "", errors.New("the passage has 0 matches\nRead the file, and copy \"old\" exactly, with its indentation and without line numbers")
	case strings.Contains(text[at+1:], before): // unlike Count, this sees matches that overlap
		return "", fmt.Errorf("the passage has %d matches\nAdd lines around \"old\" until it has one", max(strings.Count(text, before), 2))
	case before == after:
		return "", errors.New(`"old" and "new" are the same`)
	}
	result := fmt.Sprintf("replaced the passage at line %d", 1+strings.Count(text[:at], "\n"))
	return result, p.replace(name, text[:at]+after+text[at+len(before):])
}

// checkWritable compares where paths lead, so that a link on either side changes nothing.
func (p project) checkWritable(name string) error {
	for path, instead := range p.readOnly {
		if guarded, err := p.locate(path); err == nil && (guarded == "." || strings.HasPrefix(name+"/", guarded+"/")) {
			return fmt.Errorf("it is read-only\nNote: %s", instead)
		}
	}
	return nil
}

// replace renames a whole new file into place, which also leaves other hard links to the old one as they were.
func (p project) replace(name, content string) error {
	dir, err := p.root.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	name = filepath.Base(name)
	options := []renameio.Option{renameio.WithRoot(dir), renameio.WithPermissions(0o666)}
	switch info, err := dir.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errSpecial
	default:
		options = append(options, renameio.WithStaticPermissions(info.Mode().Perm()))
	}
	file, err := renameio.NewPendingFile(name, options...)
	if err != nil {
		return err
	}
	if _, err = file.WriteString(content); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup())
}
