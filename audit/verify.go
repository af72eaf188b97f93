package audit

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/internal/scratch"
)

// Verify audits the records of a bundle, and compares the result with its summary. It needs no state.
func Verify(path string) (*Report, error) {
	report, err := verify(path)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be verified as a bundle from `sbx audit --export`: %w", path, err)
	}
	return report, nil
}

func verify(path string) (*Report, error) {
	b, err := unpack(path)
	if err != nil {
		return nil, err
	}
	defer b.spool.Close()
	summary, err := b.read(summaryName)
	if err != nil {
		return nil, err
	}
	var stated map[string]json.RawMessage
	if err := json.Unmarshal(summary, &stated); err != nil {
		return nil, fmt.Errorf("%s: %w", summaryName, err)
	}
	format := gjson.ParseBytes(stated["format"]).Int()
	if format > Format {
		return nil, fmt.Errorf("format %d is newer than this sbx reads (%d): upgrade sbx", format, Format)
	}
	t := newTally()
	t.Format = max(int(format), 1)
	var disowned []Finding
	for _, listed := range gjson.ParseBytes(stated["records"]).ForEach {
		e, err := b.evidence(len(t.Records) + 1)
		if err != nil {
			return nil, err
		}
		e.Owner = ownerIn(listed)
		if err := t.check(e); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Owner, err)
		}
		if named, differs := e.otherOwner(); differs {
			disowned = append(disowned, Finding{e.Owner, 1, FalseSummary, "the bundle's summary does not match line 1, by which the record is that of " + named.String()})
		}
	}
	if _, err := b.take(noteName); err != nil {
		return nil, err
	}
	for name := range b.files {
		return nil, fmt.Errorf("it holds %s, which its summary does not account for", name)
	}
	for _, f := range gjson.ParseBytes(stated["findings"]).ForEach {
		if kind := FindingKind(f.Get("kind").Str); kind == Unreadable || kind == FalseSummary { // about files that stayed behind
			t.find(Finding{ownerIn(f), 0, kind, "at the export: " + f.Get("text").Str})
		}
	}
	report := t.report()
	err = t.compare(stated)
	for _, f := range disowned {
		t.find(f)
	}
	return report, err
}

// otherOwner returns the owner that the first line names, if it names one.
func (e evidence) otherOwner() (named Owner, differs bool) {
	first, err := (&record.Scanner{Source: e.text}).EntryAt(0) // its damage is the chain's to report
	named = Owner{first.Project, first.Run}
	// A line cannot hold a path that is not UTF-8, so --all lists that project by its state folder.
	byState := strings.Contains(named.Project, "\ufffd") && regexp.MustCompile(`/projects/[^/]+-[0-9a-f]{12}$`).MatchString(e.Project)
	return named, err == nil && named.Project != "" && (named.Run != e.Run || named.Project != e.Project && !byState)
}

func ownerIn(item gjson.Result) Owner { return Owner{item.Get("project").Str, item.Get("run").Str} }

// compare leaves out the wording of findings, which a later release may change.
func (t *tally) compare(stated map[string]json.RawMessage) error {
	found, err := json.Marshal(t.Report)
	plain := strings.NewReplacer(`\ufffd`, "\ufffd").Replace // a byte that is not UTF-8 is written as the one, and read as the other
	var differing []string
	for _, key := range []string{"format", "records", "findings", "total", "destinations", "refusals", "publishes", "decisions", "unlisted"} {
		ours, theirs := gjson.GetBytes(found, key), gjson.ParseBytes(stated[key])
		if key == "findings" {
			ours, theirs = ours.Get("#.[line,kind]"), theirs.Get("#.[line,kind]")
		}
		if plain(render.JSON(ours.Raw)) != plain(theirs.Get("@ugly").Raw) {
			differing = append(differing, key)
		}
	}
	if differing != nil {
		t.find(Finding{Kind: FalseSummary, Text: "the bundle's summary does not match its records, in: " + strings.Join(differing, ", ")})
	}
	return err
}

// An unpacked bundle has its files one after another in a temporary file with no name, so no name in it is ever used as a path.
type unpacked struct {
	spool *os.File
	files map[string]*io.SectionReader
}

func unpack(path string) (*unpacked, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	spool, err := scratch.File()
	if err != nil {
		return nil, err
	}
	b := &unpacked{spool, map[string]*io.SectionReader{}}
	const framing = 64 << 20 // tar's headers and padding
	stream := io.LimitReader(unzipped, mostBytes+framing)
	err = b.fill(tar.NewReader(stream))
	if err == nil {
		_, err = io.Copy(io.Discard, stream) // gzip's checksum comes last
	}
	if err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return b, nil
}

func (b *unpacked) fill(archive *tar.Reader) error {
	for used := (allowance{}); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name, offset := short(header.Name), used.bytes
		if header.Typeflag != tar.TypeReg || b.files[name] != nil {
			return fmt.Errorf("%s is in it twice, or is no plain file", name)
		}
		if err := used.take(name, header.Size); err != nil {
			return err
		}
		if _, err := io.CopyN(b.spool, archive, header.Size); err != nil {
			return err
		}
		b.files[name] = io.NewSectionReader(b.spool, offset, header.Size)
	}
}

// take removes a file from those that are still to be accounted for.
func (b *unpacked) take(name string) (*io.SectionReader, error) {
	file := b.files[name]
	if file == nil {
		return nil, fmt.Errorf("it has no %s", name)
	}
	delete(b.files, name)
	return file, nil
}

func (b *unpacked) read(name string) ([]byte, error) {
	file, err := b.take(name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

func (b *unpacked) evidence(n int) (e evidence, err error) {
	heads, err := b.read(headsName(n))
	if err != nil {
		return e, err
	}
	for line := range bytes.Lines(heads) {
		text, where, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		head, ok := record.ParseHead(text, where)
		if !ok {
			return e, fmt.Errorf("line %d of %s is no head", len(e.heads)+1, headsName(n))
		}
		e.heads = append(e.heads, head)
	}
	e.text, err = b.take(recordName(n))
	return e, err
}
