package egress

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/config"
	"sbx/internal/durable"
)

const (
	answerFormat = 3
	toolTimeout  = 30 * time.Second
)

var errNoTool = errors.New("it is not on PATH, outside the project")

// A tool is a program of the person's that can say which registries it uses.
type tool struct {
	name      string
	args, env []string
	envPrefix string // of the variables that it obeys, in any case
	read      func(output []byte) (registries, error)
}

// An answer is a tool's registries, which hold for as long as the fingerprint does.
type answer struct {
	Format      int        `json:"format"`
	Fingerprint string     `json:"fingerprint"`
	Registries  registries `json:"registries"`
}

// registries asks the tool, unless nothing that bears on its last answer has changed.
func (t *tool) registries(ctx context.Context, cfg Config) (registries, error) {
	project, cacheDir := cfg.Network.Project, cfg.CacheDir
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || checkOutside(project, dir) != nil })
	i := slices.IndexFunc(folders, func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, t.name))
		return err == nil && checkOutside(project, filepath.Join(dir, t.name)) == nil
	})
	if i < 0 {
		return registries{}, fmt.Errorf("it asks your own %s for the registry, and %w: put it there", t.name, errNoTool)
	}
	program := filepath.Join(folders[i], t.name)
	path := "PATH=" + strings.Join(folders, ":")
	// Judging a variable reads links, so a kept answer costs only the few that bear on it.
	bearing := append(t.passed(project, slices.DeleteFunc(os.Environ(), func(variable string) bool { return !t.heeds(variable) })), path)
	var cached answer
	cache := filepath.Join(cacheDir, "preset-"+t.name+".json")
	if data, err := os.ReadFile(cache); cacheDir != "" && err == nil && json.Unmarshal(data, &cached) == nil &&
		cached.Format == answerFormat && cached.Fingerprint == fingerprint(program, bearing, cached.Registries.Read) {
		return cached.Registries, checkOutside(project, cached.Registries.Read...)
	}

	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	cmd := hostCommand(ctx, program, t.args...)
	cmd.Env = slices.Concat(t.passed(project, os.Environ()), []string{path}, t.env)
	output, err := cmd.Output()
	if err != nil {
		return registries{}, fmt.Errorf("`%s %s` failed (%w): run it to see why", t.name, strings.Join(t.args, " "), err)
	}
	found, err := t.read(output)
	if err != nil {
		return registries{}, err
	}
	data, err := json.Marshal(answer{answerFormat, fingerprint(program, bearing, found.Read), found})
	if err == nil && cacheDir != "" && os.MkdirAll(cacheDir, 0o700) == nil {
		_ = durable.WriteFile(cache, data) // without it the next start only takes longer
	}
	return found, checkOutside(project, found.Read...)
}

// passed returns the variables, but for those through which the project could speak. The tool's
// own stay, so that one which names a file of settings there is refused and not passed over.
func (t *tool) passed(project string, variables []string) []string {
	byNpm := os.Getenv(npmPrefix+"local_prefix") != "" // npm gives its scripts the project's .npmrc as variables
	return slices.DeleteFunc(variables, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return byNpm && strings.HasPrefix(name, npmPrefix) || name == "PATH" || project != "" && !t.obeys(name) && leadsInto(project, value)
	})
}

// leadsInto reports whether a path in value does, be that a list of paths, of options or of file URLs.
func leadsInto(project, value string) bool {
	if plain, err := url.PathUnescape(value); err == nil && strings.Contains(value, "file:") {
		value += ":" + strings.ReplaceAll(plain, "file://localhost", ":")
	}
	const whole = "/\x00" // stands for the project, whose own name may hold separators
	value = strings.ReplaceAll(value, project, whole)
	for _, separators := range []string{`:;,="'`, ":;,=\"' \t\n"} { // a space may or may not end a path
		for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			if start := strings.IndexByte(part, '/'); start >= 0 && config.InProject(project, strings.ReplaceAll(part[start:], whole, project)) {
				return true
			}
		}
	}
	return false
}

// heeds reports whether the variable can change the tool's answer.
func (t *tool) heeds(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return t.obeys(name) || slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "PREFIX"}, name)
}

func (t *tool) obeys(name string) bool {
	return strings.HasPrefix(strings.ToUpper(name), t.envPrefix)
}

// checkOutside refuses files that an agent could write.
func checkOutside(project string, files ...string) error {
	for _, file := range files {
		if project != "" && config.InProject(project, file) {
			return fmt.Errorf("it would take settings from %s, which leads into the project, where an agent can write: keep them elsewhere", file)
		}
	}
	return nil
}

// fingerprint changes when the program, a file of its settings or one of the variables does.
func fingerprint(program string, env, files []string) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", slices.Sorted(slices.Values(env)))
	for _, path := range append([]string{program}, files...) {
		var stat syscall.Stat_t
		err := syscall.Stat(path, &stat)
		fmt.Fprintln(hash, path, err, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// hostCommand runs in the root folder, so that no file which an agent wrote bears on it.
func hostCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.WaitDelay = time.Second
	return cmd
}
