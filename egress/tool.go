package egress

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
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
	answerFormat = 2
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
	env := append(t.variables(project), "PATH="+strings.Join(folders, ":"))
	var cached answer
	cache := filepath.Join(cacheDir, "preset-"+t.name+".json")
	if data, err := os.ReadFile(cache); cacheDir != "" && err == nil && json.Unmarshal(data, &cached) == nil &&
		cached.Format == answerFormat && cached.Fingerprint == t.fingerprint(program, env, cached.Registries.Read) {
		return cached.Registries, checkOutside(project, cached.Registries.Read...)
	}

	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	cmd := hostCommand(ctx, program, t.args...)
	cmd.Env = slices.Concat(env, t.env)
	output, err := cmd.Output()
	if err != nil {
		return registries{}, fmt.Errorf("`%s %s` failed (%w): run it to see why", t.name, strings.Join(t.args, " "), err)
	}
	found, err := t.read(output)
	if err != nil {
		return registries{}, err
	}
	data, err := json.Marshal(answer{answerFormat, t.fingerprint(program, env, found.Read), found})
	if err == nil && cacheDir != "" && os.MkdirAll(cacheDir, 0o700) == nil {
		_ = durable.WriteFile(cache, data) // without it the next start only takes longer
	}
	return found, checkOutside(project, found.Read...)
}

// variables returns the person's, but for those through which the project could speak. The tool's
// own stay, so that one which names a file of settings there is refused and not passed over.
func (t *tool) variables(project string) []string {
	byNpm := os.Getenv(npmPrefix+"local_prefix") != "" // npm gives its scripts the project's .npmrc as variables
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return byNpm && strings.HasPrefix(variable, npmPrefix) || strings.HasPrefix(variable, "PATH=") ||
			project != "" && !t.obeys(variable) && strings.Contains(variable+"/", project+"/")
	})
}

func (t *tool) obeys(variable string) bool {
	return strings.HasPrefix(strings.ToUpper(variable), t.envPrefix)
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

// fingerprint changes when the program, a file of its settings or a variable that it obeys does.
func (t *tool) fingerprint(program string, env, files []string) string {
	hash := sha256.New()
	for _, variable := range slices.Sorted(slices.Values(env)) {
		name, _, _ := strings.Cut(variable, "=")
		if t.obeys(name) || slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "PREFIX", "PATH"}, name) {
			fmt.Fprintf(hash, "%q", variable)
		}
	}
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
