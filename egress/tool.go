package egress

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/durable"
)

const (
	answerFormat = 1
	toolTimeout  = 30 * time.Second
)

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
func (t *tool) registries(ctx context.Context, cacheDir string) (registries, error) {
	program, err := exec.LookPath(t.name)
	if err != nil {
		return registries{}, fmt.Errorf("it asks your own %s for the registry: put %[1]s on PATH", t.name)
	}
	var cached answer
	cache := filepath.Join(cacheDir, "preset-"+t.name+".json")
	if data, err := os.ReadFile(cache); cacheDir != "" && err == nil && json.Unmarshal(data, &cached) == nil &&
		cached.Format == answerFormat && cached.Fingerprint == t.fingerprint(program, cached.Registries.Files) {
		return cached.Registries, nil
	}

	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	cmd := hostCommand(ctx, program, t.args...)
	cmd.Env = append(cmd.Environ(), t.env...)
	output, err := cmd.Output()
	if err != nil {
		return registries{}, fmt.Errorf("`%s %s` failed (%w): run it to see why", t.name, strings.Join(t.args, " "), err)
	}
	found, err := t.read(output)
	if err != nil {
		return registries{}, err
	}
	data, err := json.Marshal(answer{answerFormat, t.fingerprint(program, found.Files), found})
	if err == nil && cacheDir != "" && os.MkdirAll(cacheDir, 0o700) == nil {
		_ = durable.WriteFile(cache, data) // without it the next start only takes longer
	}
	return found, nil
}

// fingerprint changes when the program, a file of its settings or a variable that it obeys does.
func (t *tool) fingerprint(program string, files []string) string {
	hash := sha256.New()
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(strings.ToUpper(name), t.envPrefix) || slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "PREFIX", "PATH"}, name) {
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
