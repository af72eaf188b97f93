package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const projectFile = "sbx.toml"

// A RuleList is one of the two lists under [network], by its key.
type RuleList string

// The lists.
const (
	AllowList RuleList = "allow"
	DenyList  RuleList = "deny"
)

// Rules returns that list of n.
func (n *Network) Rules(list RuleList) *[]string {
	if list == DenyList {
		return &n.Deny
	}
	return &n.Allow
}

// AddRule adds rule to the project's sbx.toml and changes no other byte of it. The file must
// be approved as it stands, so that the result, which is the caller's to Approve, holds nothing
// else that is new. It is nil when the list has the rule. sources.Project must have no links.
func AddRule(sources Sources, list RuleList, rule string) (*Pending, error) {
	path := filepath.Join(sources.Project, projectFile)
	data, err := readForEdit(sources.Project)
	if err != nil {
		return nil, err
	}
	text, err := DecodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	approvals, err := readApprovals(sources)
	if err != nil {
		return nil, err
	}
	loaded, err := Load(sources)
	if err != nil {
		return nil, err
	}
	if loaded.Pending != nil || text != "" && text != approvals.Files[path] {
		return nil, fmt.Errorf("%s is not approved as it stands, and saving a rule would approve the rest of it: run `sbx approve` first, or leave out --save", path)
	}
	before, err := parse(sources, path, text, loaded.Config.Secrets)
	if err != nil {
		return nil, err
	}
	listed := *before.Network.Rules(list)
	if slices.Contains(listed, rule) {
		return nil, nil
	}

	if data, err = inSameEncoding(data, func(text string) string { return withRule(text, list, rule) }); err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s would be larger than the limit of %d bytes: shorten it", path, maxFile)
	}
	if text, err = DecodeText(data); err != nil {
		return nil, err
	}
	after, err := parse(sources, path, text, loaded.Config.Secrets)
	if err != nil || !slices.Equal(*after.Network.Rules(list), append(listed, rule)) {
		return nil, fmt.Errorf("the rule does not fit into %s as that is laid out: add it to %s under [network] yourself, and run `sbx approve`", path, list)
	}
	if err := renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(sources.Project)); err != nil {
		return nil, fmt.Errorf("save the rule: %w", err)
	}
	return &Pending{Path: path, Text: text}, nil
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
