package publish

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"slices"
	"strings"

	"sbx/internal/record"
)

const (
	maxNpmBody  = 128 << 20 // with the tarball in base64
	maxPyPIBody = 1 << 30
	maxChannels = 16
)

// ReadNpm reads the document of `npm publish` for the package act.Name. The same route also deprecates and changes owners.
func ReadNpm(body io.Reader, act *record.Act) error {
	o, err := readObject(body, maxNpmBody)
	if err != nil {
		return err
	}
	versions, _ := o["versions"].(object)
	tags, _ := o["dist-tags"].(object)
	files, _ := o["_attachments"].(object)
	if len(versions) != 1 || len(files) == 0 || len(tags) == 0 {
		return errors.New("only publishing one new version, with its tarball and its tag, is granted")
	}
	if len(tags) > maxChannels {
		return fmt.Errorf("a publish has at most %d tags", maxChannels)
	}
	version := slices.Collect(maps.Keys(versions))[0]
	manifest, _ := versions[version].(object)
	if o["name"] != act.Name || o["_id"] != act.Name || manifest["name"] != act.Name || manifest["version"] != version {
		return errors.New("the path and the document disagree on the name or the version")
	}
	for name := range files {
		if stem := strings.TrimSuffix(strings.TrimSuffix(name, ".tgz"), ".sigstore"); !strings.HasSuffix(stem, "-"+version) {
			return fmt.Errorf("the file %.100q is not of that version", name)
		}
	}
	err = cmp.Or(checkName("the version", version), onlyKeys(o, "_id name description dist-tags versions access readme _attachments"))
	for tag, target := range tags {
		if err = cmp.Or(err, checkName("a tag", tag)); target != version {
			return fmt.Errorf("the tag %.100q is for another version", tag)
		}
	}
	if err != nil {
		return err
	}
	// Only a scoped package can be private, and a publish can change that.
	if access := o["access"]; access != nil && access != "restricted" && strings.HasPrefix(act.Name, "@") {
		act.Options = []string{"access=public"}
	}
	act.Version, act.Channels = version, slices.Sorted(maps.Keys(tags))
	return nil
}

// ReadCrate reads the metadata with which `cargo publish` begins.
func ReadCrate(body io.Reader, act *record.Act) error {
	var size uint32
	if binary.Read(body, binary.LittleEndian, &size) != nil {
		return errors.New("the body does not begin with the length of its metadata")
	}
	o, err := readObject(io.LimitReader(body, int64(size)), maxJSON)
	if err != nil {
		return err
	}
	for key := range o {
		if key != fold(key) {
			return fmt.Errorf("the key %.60q is not in lower case", key)
		}
	}
	name, errName := nameIn(o, "name")
	version, errVersion := nameIn(o, "vers")
	if err := cmp.Or(errName, errVersion); err != nil {
		return err
	}
	precedence, _, _ := strings.Cut(version, "+")
	act.Name, act.Version, act.Channels = name, version, channelOf(strings.Contains(precedence, "-"))
	return nil
}

func channelOf(early bool) []string {
	if early {
		return []string{record.Prerelease}
	}
	return []string{record.Release}
}

// ReadPyPI reads the whole form of an upload, since a field could come again after the file.
func ReadPyPI(body io.Reader, contentType string, act *record.Act) error {
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if err != nil || mediaType != "multipart/form-data" || len(parameters) != 1 || strings.Contains(contentType, "*") {
		return errors.New("an upload is multipart/form-data")
	}
	boundaries := &occurrences{of: []byte("--" + parameters["boundary"])}
	bounded := &io.LimitedReader{R: body, N: maxPyPIBody + 1}
	body = io.TeeReader(bounded, boundaries)
	form, parts, err := readUploadForm(multipart.NewReader(body, parameters["boundary"]))
	var following int64
	if err == nil {
		following, err = io.Copy(io.Discard, body)
	}
	switch {
	case bounded.N == 0:
		return fmt.Errorf("the form is over %d GiB", maxPyPIBody>>30)
	case err != nil:
		return err
	case following > 0 || boundaries.count != parts+1: // a lenient server could find further parts there
		return errors.New("the form's boundary is also inside a part, or something follows the form")
	}
	name, version := form["name"], form["version"]
	if form[":action"] != "file_upload" {
		return errors.New("only the action file_upload is granted")
	}
	if err := cmp.Or(checkName("the name", name), checkName("the version", version)); err != nil {
		return err
	}
	// Some servers go by the file's name alone.
	if fileName, fileVersion := splitDistribution(form["content"]); normalName(record.PyPI, fileName) != normalName(record.PyPI, name) ||
		normalName(record.PyPI, fileVersion) != normalName(record.PyPI, version) {
		return fmt.Errorf("the file %.100q is not a wheel or a source archive of that name and version", form["content"])
	}
	public, _, _ := strings.Cut(strings.ToLower(version), "+")
	words := strings.FieldsFunc(public, func(r rune) bool { return r < 'a' || r > 'z' })
	act.Name, act.Version, act.Channels = name, version, channelOf(slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"a", "alpha", "b", "beta", "c", "rc", "pre", "preview", "dev"}, word)
	}))
	return nil
}

// readUploadForm returns the fields that say what is uploaded, with the file's name under content.
func readUploadForm(parts *multipart.Reader) (form map[string]string, count int, err error) {
	for form = map[string]string{}; count < maxValues; count++ {
		part, err := parts.NextRawPart()
		if err == io.EOF { // a wrapped EOF is a form that was cut short
			return form, count, nil
		} else if err != nil {
			break
		}
		disposition := strings.Join(part.Header["Content-Disposition"], ",")
		_, parameters, _ := mime.ParseMediaType(disposition) // a failure leaves no name
		key, value := parameters["name"], parameters["filename"]
		if key == "" || strings.ContainsAny(disposition, `*\`) || part.Header["Content-Transfer-Encoding"] != nil {
			return nil, 0, errors.New("a part of the form is not plainly named and encoded")
		}
		if !slices.Contains([]string{":action", "name", "version", "content"}, fold(key)) {
			continue
		}
		if key != "content" {
			text, _ := io.ReadAll(io.LimitReader(part, maxName+1)) // the next part fails too
			value = string(text)
		}
		if _, twice := form[key]; twice || key != fold(key) {
			return nil, 0, fmt.Errorf("the form has %q twice", fold(key))
		}
		form[key] = value
	}
	return nil, 0, errors.New("the form is malformed")
}

// occurrences counts a text in what is written, across writes too.
type occurrences struct {
	of, tail []byte
	count    int
}

func (o *occurrences) Write(p []byte) (int, error) {
	text := slices.Concat(o.tail, p)
	o.count += bytes.Count(text, o.of)
	o.tail = text[max(0, len(text)-len(o.of)+1):]
	return len(p), nil
}

func splitDistribution(file string) (name, version string) {
	if parts := strings.Split(file, "-"); strings.HasSuffix(file, ".whl") && len(parts) > 2 && !strings.Contains(file, "/") {
		return parts[0], parts[1]
	}
	stem := strings.TrimSuffix(strings.TrimSuffix(file, ".zip"), ".tar.gz")
	if i := strings.LastIndexByte(stem, '-'); i > 0 && stem != file && !strings.Contains(file, "/") {
		return stem[:i], stem[i+1:]
	}
	return "", ""
}
