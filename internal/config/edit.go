package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const projectFile = "sbx.toml"

// ErrUnapproved means that approving an edit would approve more than the edit.
var ErrUnapproved = errors.New(projectFile + " is not approved as it stands, and adding to it would approve the rest too: read it, and run `sbx approve` first")

// An Amendment is the project's approved file with more in it. It has not been written.
type Amendment struct {
	Pending
	Before  Table
	Changed bool
	data    []byte
	loaded  Config
}

// errMisfit means that an edit of the text did not have the meaning that it should.
var errMisfit = errors.New("the edit does not fit")

// openApproved returns the project's file with nothing added yet.
func openApproved(sources Sources) (*Amendment, error) {
	a := &Amendment{Pending: Pending{Path: filepath.Join(sources.Project, projectFile)}, Before: Table{}}
	loaded, err := Load(sources)
	if err != nil {
		return nil, err
	}
	if a.data, err = readForEdit(sources.Project); err != nil {
		return nil, err
	}
	a.Text, err = DecodeText(a.data)
	approvals, unread := readApprovals(sources)
	if err := errors.Join(err, unread, toml.Unmarshal([]byte(a.Text), &a.Before)); err != nil {
		return nil, err
	}
	if loaded.Pending != nil || a.Text != "" && a.Text != approvals.Files[a.Path] {
		return nil, ErrUnapproved
	}
	a.loaded = loaded.Config
	return a, nil
}

// change edits the text, and reads it back to see that it says want and no more.
func (a *Amendment) change(want Table, edit func(text string) string) (err error) {
	if a.data, err = inSameEncoding(a.data, edit); err != nil {
		return err
	}
	if len(a.data) > maxFile {
		return fmt.Errorf("%s would be larger than the limit of %d bytes: shorten it", a.Path, maxFile)
	}
	got := Table{}
	text, err := DecodeText(a.data)
	if err != nil || toml.Unmarshal([]byte(text), &got) != nil || !reflect.DeepEqual(got, want) {
		return errMisfit
	}
	a.Text, a.Changed = text, text != a.Text
	return nil
}

// Write saves the file, which is then the caller's to Approve.
func (a *Amendment) Write() error {
	return renameio.WriteFile(a.Path, a.data, 0o644, renameio.WithTempDir(filepath.Dir(a.Path)))
}

// readForEdit returns no bytes when the project has no file.
func readForEdit(project string) ([]byte, error) {
	if err := refuseLinks(project, projectFile); err != nil {
		return nil, err
	}
	// Replacing the file would succeed even if the person had made it read-only.
	file, err := os.OpenFile(filepath.Join(project, projectFile), readFlags|os.O_RDWR|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w: make it a file that you can write", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a pipe or device: use an ordinary text file", file.Name())
	}
	return io.ReadAll(io.LimitReader(file, maxFile+1))
}

// inSameEncoding changes the text that data holds, and keeps its byte order mark.
func inSameEncoding(data []byte, change func(string) string) ([]byte, error) {
	codec := encoding.Nop
	for mark, marked := range map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(data, []byte(mark)) {
			codec = marked
		}
	}
	text, err := codec.NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	return codec.NewEncoder().Bytes([]byte(change(string(text))))
}

// InSameForm returns text in the encoding and with the line endings that like has.
func InSameForm(like []byte, text string) ([]byte, error) {
	return inSameEncoding(like, func(old string) string { return strings.ReplaceAll(text, "\n", lineEnding(old)) })
}
