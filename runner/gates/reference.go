package gates

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/lazy"
)

// A Reader returns a file of the project, or nil.
type Reader func(path string) []byte

// A use is how a command or a file comes to depend on a file.
type use int

const (
	named  use = iota // as an argument, a path in a string or an import
	run               // as a program
	obeyed            // as rules or settings, or as lines of the script itself
)

// A reference leads to a file of the project. That of a tool's rules is a gitignore pattern.
type reference struct {
	file string
	use
}

// mostWords bounds the different words of one text that are looked up as files.
const mostWords = 5000

var (
	programName = lazy.Regexp(`\.(?:sh|bash|bats|py|[cm]?[jt]sx?|rb|pl|t|php|lua|go|rs|java|kt|scala|cs|swift|exs?|hs|zig|c|cc|cpp|h|awk|R|jl)$`)
	interpreter = lazy.Regexp(`^(?:(?:ba|da|z)?sh|env|time|timeout|nice|exec|python|node|ruby|perl|php|lua|deno|bun|tsx|npx|uvx?|poetry|pipenv|bundle|go|run|Rscript|if|then|do|!)?[\d.]*$`)
	importLine  = lazy.Regexp(`\b(?:import|from|require|require_relative|use|mod)\b`)
	scriptsDir  = lazy.Regexp(`\$\(dirname [^)]*\)"?/|\$\{[^}]*\}"?/|\$\w+"?/`)
)

func isProgram(file string, read Reader) bool {
	return programName().MatchString(file) || bytes.HasPrefix(read(file), []byte("#!"))
}

// rulesOf returns the files from which a tool learns what to run.
func rulesOf(tool string) []string {
	switch tool {
	case "make", "gmake", "MAKE":
		return []string{"Makefile", "makefile", "GNUmakefile", "*.mk"}
	case "just":
		return []string{"justfile", "Justfile", ".justfile"}
	case "task":
		return []string{"Taskfile.yml", "Taskfile.yaml"}
	case "nox":
		return []string{"noxfile.py"}
	case "invoke":
		return []string{"/tasks.py"}
	case "mage":
		return []string{"magefile.go"}
	case "mise":
		return []string{"mise.toml", ".mise.toml"}
	case "rake":
		return []string{"Rakefile", "*.rake"}
	case "npm", "pnpm", "yarn", "bun":
		return []string{".npmrc"}
	}
	return nil
}

func shellWords(command string) []string {
	return strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(";&|()[]{}<>,=\"'`@", r) })
}

// references returns the files that a text leads to. It lies in dir, and is run from there or from the top.
func references(text, dir string, read Reader) (found []reference) {
	dirs, seen := []string{".", dir}, map[reference]bool{}
	look := func(word string, how use, endings ...string) {
		key := reference{word + endings[0], how}
		if seen[key] || len(seen) >= mostWords || path.IsAbs(word) {
			return
		}
		seen[key] = true
		for _, dir := range dirs {
			for _, ending := range endings {
				if file := path.Join(dir, word+ending); !strings.HasPrefix(file, "..") && file != "." && read(file) != nil {
					found = append(found, reference{"/" + file, how})
				}
			}
		}
	}
	modules := strings.Fields(".py /__init__.py /__main__.py .js .mjs .cjs .ts /index.js .rb .rs .lua /main.go")
	text = scriptsDir().ReplaceAllString(text, "./")
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";&|\n", r) }) {
		part = part[:min(len(part), longestLine)]
		words, imports, next, previous := shellWords(part), importLine().MatchString(part), run, ""
		for i, word := range words {
			how := named
			switch {
			case previous == "cd" || previous == "-C" || previous == "--prefix":
				if !slices.Contains(dirs, path.Clean(word)) && len(dirs) < 32 {
					dirs = append(dirs, path.Clean(word))
					clear(seen)
				}
			case i == 1 && slices.Contains([]string{".", "source", "include", "-include"}, previous),
				slices.Contains([]string{"--config", "--rcfile", "--configuration"}, previous),
				previous == "-f" && rulesOf(words[0]) != nil, previous == "-c" && strings.Contains(part, "test") && !programName().MatchString(word):
				how = obeyed
			case interpreter().MatchString(path.Base(word)) || strings.HasPrefix(word, "-") || strings.Contains(part, word+"=") || strings.Contains(part, "="+word):
			default:
				how, next = next, named
			}
			if look(word, how, ""); how == run && previous != "" || imports {
				if !strings.Contains(word, "/") {
					word = strings.ReplaceAll(strings.TrimLeft(word, "."), ".", "/")
				}
				look(word, how, modules...)
			}
			previous = word
		}
		for _, word := range words {
			for _, rules := range rulesOf(word) {
				found = append(found, reference{rules, obeyed})
				look(strings.TrimPrefix(rules, "/"), obeyed, "")
			}
			if slices.Contains(rulesOf(word), ".npmrc") {
				for _, dir := range dirs {
					found = append(found, scriptReferences(dir, words, read)...)
				}
			}
		}
	}
	return found
}

// scriptReferences returns what the scripts of a package.json lead to: those named in words, and those that they name.
func scriptReferences(dir string, words []string, read Reader) []reference {
	scripts, text := readManifest(read(path.Join(dir, "package.json"))).Scripts, ""
	for grown := true; grown; {
		grown = false
		for _, name := range slices.Sorted(maps.Keys(scripts)) {
			if slices.ContainsFunc(words, func(word string) bool { return name == word || name == "pre"+word || name == "post"+word }) {
				words, text, grown = slices.Concat(words, shellWords(scripts[name])), text+"\n"+scripts[name], true
				delete(scripts, name)
			}
		}
	}
	return references(text, dir, func(file string) []byte {
		if path.Base(file) == "package.json" { // or they would lead to themselves without end
			return nil
		}
		return read(file)
	})
}

// follow returns patterns for the files that commands lead to, through and as far as those that belongs accepts.
// That is told which file has the reference, or "" for a command.
func follow(commands []string, read Reader, belongs func(to reference, from string) bool) (patterns []string) {
	var scan func(text, from string)
	scan = func(text, from string) {
		for _, to := range references(text, path.Dir(from), read) {
			file := strings.TrimPrefix(to.file, "/")
			if !slices.Contains(patterns, to.file) && (to.use == obeyed || belongs(reference{file, to.use}, from)) {
				if patterns = append(patterns, to.file); file != to.file {
					scan(string(read(file)), file)
				}
			}
		}
	}
	scan(strings.Join(commands, "\n"), "")
	return patterns
}
