package plan

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"sbx/internal/config"
)

// A document is a file's text with its own line ends, and the way back to the same bytes.
type document struct {
	text     string
	encoding encoding.Encoding
}

func decode(file string, data []byte) (document, error) {
	if _, err := config.DecodeText(data); err != nil {
		valid := bytes.ToValidUTF8(data, []byte{0})
		return document{}, Finding{file, 1 + bytes.Count(valid[:max(0, bytes.IndexByte(valid, 0))], []byte("\n")), err.Error()}
	}
	d := document{encoding: unicode.UTF8}
	for mark, marked := range map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM, "\xff\xfe": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "\xfe\xff": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(data, []byte(mark)) {
			d.encoding = marked
		}
	}
	text, err := d.encoding.NewDecoder().Bytes(data)
	d.text = string(text)
	return d, err
}

func (d document) bytes() []byte {
	data, _ := d.encoding.NewEncoder().Bytes([]byte(d.text)) // each of them can encode all text
	return data
}

// splice puts text, with the document's line ends, in the place of a range.
func (d document) splice(from, to int, text string) document {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); strings.Contains(d.text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	d.text = d.text[:from] + text + d.text[to:]
	return d
}

// gapBefore returns the white space that sets the text at offset apart from what comes before.
func (d document) gapBefore(offset int) string {
	gap := d.text[len(strings.TrimRight(d.text[:offset], " \t\r\n")):offset]
	return gap[max(0, strings.LastIndexByte(gap, '\n')):]
}
