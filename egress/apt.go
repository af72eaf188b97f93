package egress

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
)

const (
	aptFolder  = "/etc/apt"
	maxAptFile = 1 << 20
)

// An aptSource is one archive of the machine's.
type aptSource struct {
	uri    string            // as grant returns it
	fields map[string]string // the rest, by their names in the deb822 format, in lower case
	keys   map[string]string // the keyrings that signed-by names, by path inside
	main   bool              // it is the distribution's own, as far as its key shows
}

// aptFields pass inside. Any other, like a comment, could hold a password.
var aptFields = []string{
	"types", "suites", "components", "architectures", "languages", "targets", "signed-by", "trusted", "pdiffs", "by-hash",
	"allow-insecure", "allow-weak", "allow-downgrade-to-insecure", "check-valid-until", "valid-until-min", "valid-until-max",
	"check-date", "date-max-future", "inrelease-path", "snapshot",
}

func askApt(_ context.Context, cfg Config) (registries, error) {
	return aptReader{project: cfg.Network.Project, image: cfg.Network.Image}.registries(aptFolder)
}

// An aptReader reads source lists, and no file that lies in the project.
type aptReader struct {
	project string
	image   config.ImageSettings // if set, it is read in place of this machine
}

func (a aptReader) registries(dir string) (found registries, err error) {
	glob := filepath.Glob
	if a.image != nil {
		glob = a.image.Glob
	}
	lists, _ := glob(dir + "/sources.list.d/*") // a folder that cannot be read has none
	for _, list := range append([]string{dir + "/sources.list"}, lists...) {
		parse := map[string]func(string) ([]map[string]string, error){".list": parseAptLines, ".sources": parseAptStanzas}[filepath.Ext(list)]
		name := strings.ToLower(filepath.Base(list))
		if parse == nil || name[0] == '.' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-.:") != "" {
			continue // as apt does
		}
		text, err := a.text(list)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return found, err
		}
		if a.image != nil {
			found.lists = append(found.lists, list)
		}
		entries, err := parse(text)
		for _, fields := range entries {
			err = errors.Join(err, a.add(&found, fields))
		}
		if err != nil {
			return found, fmt.Errorf("%s: %w", list, err)
		}
	}
	if len(found.sources) == 0 && a.image == nil {
		return found, fmt.Errorf("it reads this machine's source lists, and %s has none with an http or https archive: add one", dir)
	}
	return found, nil
}

func (a aptReader) text(name string) (string, error) {
	if a.image != nil {
		return a.image.Text(name)
	}
	if err := checkOutside(a.project, name); err != nil {
		return "", err
	}
	return config.ReadText(name, maxAptFile)
}

func (a aptReader) add(found *registries, fields map[string]string) error {
	if slices.Contains([]string{"no", "false", "without", "off", "disable", "0"}, strings.ToLower(fields["enabled"])) {
		return nil
	}
	if fields["types"] == "" || fields["uris"] == "" || fields["suites"] == "" {
		return errors.New("an entry lacks Types, URIs or Suites: run `apt-get update` to see which")
	}
	uris := strings.Fields(fields["uris"])
	maps.DeleteFunc(fields, func(name, _ string) bool {
		return !slices.Contains(aptFields, strings.TrimSuffix(strings.TrimSuffix(name, "-add"), "-remove"))
	})
	key := path.Base(fields["signed-by"])
	source := aptSource{fields: fields, main: key == "." || strings.HasPrefix(key, "debian-") || strings.HasPrefix(key, "ubuntu-")}
	if err := a.copyKeys(&source); err != nil {
		return err
	}
	rules := &found.Others
	if source.main {
		rules = &found.Main
	}
	for _, uri := range uris {
		uri, err := a.firstMirror(uri)
		if err != nil {
			return err
		}
		if !strings.HasPrefix(uri, "http://") && !strings.HasPrefix(uri, "https://") {
			continue // a disc or a folder is not inside
		}
		if source.uri, err = grant(rules, uri); err != nil {
			return err
		}
		found.sources = append(found.sources, source)
	}
	return nil
}

// firstMirror resolves a URI that names a local list of mirrors, as cloud images' do.
func (a aptReader) firstMirror(uri string) (string, error) {
	list, isList := strings.CutPrefix(uri, "mirror+file:")
	if !isList {
		return uri, nil
	}
	text, err := a.text(filepath.Clean(list))
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 && strings.HasPrefix(words[0], "http") {
			return words[0], nil
		}
	}
	return "", err
}

// copyKeys makes signed-by name copies of its keyrings. Fingerprints and a key in the list itself stay as they are.
func (a aptReader) copyKeys(source *aptSource) error {
	signers := source.fields["signed-by"]
	if signers == "" || a.image != nil || strings.Contains(signers, "-----BEGIN") {
		return nil
	}
	source.keys = map[string]string{}
	words := strings.Fields(strings.ReplaceAll(signers, ",", " "))
	for i, word := range words {
		if !filepath.IsAbs(word) {
			continue
		}
		if err := checkOutside(a.project, word); err != nil {
			return err
		}
		words[i] = fmt.Sprintf("/etc/sbx/keyrings/%.4x-%s", sha256.Sum256([]byte(word)), filepath.Base(word))
		// Without its key apt refuses that one archive, inside as it does here.
		if key, err := os.ReadFile(word); err == nil {
			source.keys[words[i]] = string(key)
		}
	}
	source.fields["signed-by"] = strings.Join(words, " ")
	return nil
}

// parseAptLines reads the one-line format: TYPE [OPTIONS] URI SUITE [COMPONENT…].
func parseAptLines(text string) (entries []map[string]string, err error) {
	for number, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		fields := map[string]string{"types": words[0]}
		rest := strings.Join(words[1:], " ")
		if options, hasOptions := strings.CutPrefix(rest, "["); hasOptions {
			options, rest, _ = strings.Cut(options, "]")
			for option := range strings.FieldsSeq(options) {
				name, value, _ := strings.Cut(strings.ReplaceAll(option, `"`, ""), "=")
				fields[aptField(name)] = strings.ReplaceAll(value, ",", " ")
			}
		}
		if words = strings.Fields(strings.ReplaceAll(rest, `"`, "")); len(words) < 2 || fields["types"] != "deb" && fields["types"] != "deb-src" {
			return nil, fmt.Errorf("line %d is not a source: write deb URI SUITE COMPONENT", number+1)
		}
		fields["uris"], fields["suites"], fields["components"] = words[0], words[1], strings.Join(words[2:], " ")
		entries = append(entries, fields)
	}
	return entries, nil
}

// aptField gives an option of the one-line format its name in the other.
func aptField(option string) string {
	name := strings.TrimRight(option, "+-")
	change := map[string]string{"+": "-add", "-": "-remove"}[option[len(name):]]
	if long := map[string]string{"arch": "architectures", "lang": "languages", "target": "targets"}[name]; long != "" {
		name = long
	}
	return name + change
}

// parseAptStanzas reads the deb822 format. A value keeps its continuation lines.
func parseAptStanzas(text string) (entries []map[string]string, err error) {
	name := "" // of the field being read; empty between entries
	for number, line := range strings.Split(text, "\n") {
		line = strings.TrimRight(line, " \t")
		label, value, isField := strings.Cut(line, ":")
		switch {
		case line == "":
			name = ""
		case line[0] == '#':
		case name != "" && (line[0] == ' ' || line[0] == '\t'):
			entries[len(entries)-1][name] += "\n" + line
		case !isField || strings.TrimSpace(label) == "":
			return nil, fmt.Errorf("line %d is not a field: write Name: value", number+1)
		default:
			if name == "" {
				entries = append(entries, map[string]string{})
			}
			name = strings.ToLower(strings.TrimSpace(label))
			entries[len(entries)-1][name] = strings.TrimSpace(value)
		}
	}
	return entries, nil
}

// followApt moves the distribution's archives to the service, each under the path that it had.
func followApt(found *registries, service *url.URL) {
	pathOf := func(s aptSource) string {
		_, rest, _ := strings.Cut(s.uri, "://")
		_, path, _ := strings.Cut(rest, "/")
		return strings.TrimRight("/"+path, "/")
	}
	base := strings.TrimRight(service.String(), "/")
	// People give a mirror with the archive's folder, as in /debian, or without.
	if i := slices.IndexFunc(found.sources, func(s aptSource) bool {
		return s.main && strings.HasSuffix(strings.TrimRight(service.EscapedPath(), "/"), pathOf(s))
	}); i >= 0 {
		base = strings.TrimSuffix(base, pathOf(found.sources[i]))
	}
	found.files = map[string]string{}
	for _, list := range found.lists {
		found.files[list] = "" // sbx's own list takes its place
	}
	found.lists = nil
	for i, source := range found.sources {
		if source.main {
			found.sources[i].uri = base + pathOf(source)
		}
	}
}

// aptFiles returns the source list and keyrings for inside.
func aptFiles(sources []aptSource) map[string]string {
	if len(sources) == 0 {
		return nil
	}
	files := map[string]string{}
	var list strings.Builder
	for _, source := range sources {
		fmt.Fprintf(&list, "uris: %s\n", source.uri)
		for _, name := range slices.Sorted(maps.Keys(source.fields)) {
			if value := source.fields[name]; value != "" {
				fmt.Fprintf(&list, "%s: %s\n", name, value)
			}
		}
		list.WriteString("\n")
		maps.Copy(files, source.keys)
	}
	files[aptFolder+"/sources.list.d/sbx.sources"] = list.String()
	return files
}
