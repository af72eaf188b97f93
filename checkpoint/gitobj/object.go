// Package gitobj makes git's objects and reads its index, with no git process.
package gitobj

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

// A Format is a repository's hash function, by git's name for it.
type Format string

// The formats.
const (
	SHA1   Format = "sha1"
	SHA256 Format = "sha256"
)

func (f Format) hash() hash.Hash {
	if f == SHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// Null returns the id that stands for no object.
func (f Format) Null() string { return strings.Repeat("0", 2*f.hash().Size()) }

// Valid reports whether id is an object id of this format.
func (f Format) Valid(id string) bool {
	return len(id) == len(f.Null()) && strings.Trim(id, "0123456789abcdef") == ""
}

// Config returns the start of the config file of a repository of this format.
func (f Format) Config() string {
	if f == SHA256 {
		return "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n"
}

// Init makes dir an empty bare repository, writing its files with write.
func (f Format) Init(dir string, write func(path string, data []byte) error) error {
	for _, folder := range []string{"objects/pack", "objects/info", "refs/heads", "info"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(
		write(filepath.Join(dir, "config"), []byte(f.Config()+"\tbare = true\n")),
		write(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n")))
}

// A Kind is a type of object, by its number in a pack.
type Kind byte

// The kinds.
const (
	KindCommit Kind = 1 + iota
	KindTree
	KindBlob
)

func (k Kind) String() string { return [...]string{"", "commit", "tree", "blob"}[k] }

// The modes of a tree's entries.
const (
	ModeFile       = 0o100644
	ModeExecutable = 0o100755
	ModeLink       = 0o120000
	ModeTree       = 0o40000
	ModeGitlink    = 0o160000
)

// Content is Size bytes that can be written any number of times.
type Content struct {
	Size  int64
	Write func(io.Writer) error
}

// Bytes returns data as Content.
func Bytes(data []byte) Content {
	return Content{int64(len(data)), func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	}}
}

// Read returns all of the content.
func (c Content) Read() ([]byte, error) {
	var all bytes.Buffer
	err := c.Write(&all)
	return all.Bytes(), err
}

// hasher is ready for an object's content.
func (f Format) hasher(kind Kind, size int64) hash.Hash {
	sum := f.hash()
	fmt.Fprintf(sum, "%s %d\x00", kind, size)
	return sum
}

// ID returns the id of an object, in hexadecimal.
func (f Format) ID(kind Kind, content Content) (string, error) {
	sum := f.hasher(kind, content.Size)
	err := content.Write(sum)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// A TreeEntry is one name in a tree.
type TreeEntry struct {
	Name string
	Mode uint32
	ID   string
}

// Tree encodes entries, and puts them in git's order.
func Tree(entries []TreeEntry) (data []byte, err error) {
	key := func(e TreeEntry) string {
		if e.Mode == ModeTree {
			return e.Name + "/"
		}
		return e.Name
	}
	slices.SortFunc(entries, func(a, b TreeEntry) int { return strings.Compare(key(a), key(b)) })
	for _, e := range entries {
		if data, err = hex.AppendDecode(fmt.Appendf(data, "%o %s\x00", e.Mode, e.Name), []byte(e.ID)); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// Signature returns what follows "author" or "committer" in a commit.
func Signature(name, email string, when time.Time) string {
	plain := strings.NewReplacer("<", "", ">", "", "\n", " ", "\x00", "")
	return fmt.Sprintf("%s <%s> %d %s", plain.Replace(name), plain.Replace(email), when.Unix(), when.Format("-0700"))
}

// Commit encodes a commit with at most one parent.
func Commit(tree, parent, signature, message string) []byte {
	if parent != "" {
		parent = "parent " + parent + "\n"
	}
	return fmt.Appendf(nil, "tree %s\n%sauthor %s\ncommitter %[3]s\n\n%s", tree, parent, signature, message)
}

// IsGitName reports whether some file system would take name for .git.
func IsGitName(name string) bool {
	if !strings.ContainsAny(name, "gG") {
		return false
	}
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	for part := range strings.SplitSeq(visible, `\`) {
		part, _, _ = strings.Cut(part, ":")
		if part = strings.TrimRight(part, ". "); strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}
