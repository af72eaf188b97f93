package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"sbx/e2e/rig"
)

const firstQuestion = "Use these, and remember them? [Y/n]"

// suggestiveProject has files that suggest a check and a preset, and an Ollama nearby.
func suggestiveProject(t *testing.T) (*rig.World, *rig.Model) {
	rig.Need(t, "make")
	w := rig.NewRepo(t, rig.Files{"Makefile": "test:\n\ttrue\n", "requirements.txt": ""})
	return w, runOllama(w, rig.Action("done", "summary", "ok"))
}

func TestFirstQuestionIsAskedOnceAndSaved(t *testing.T) {
	t.Parallel()
	w, _ := suggestiveProject(t)
	screen := w.OnTerminal(w.Command("up", "work"))
	screen.AwaitOutput(firstQuestion)
	w.Holds(screen.Output(), "model    tiny-coder", "check    make test", "network  preset:pip")
	screen.Type("\n")
	screen.Wait().Exits(0)

	w.OnTerminal(w.Command("up", "more")).Wait().Exits(0).Omits(firstQuestion)
	w.Run("up", "from a script").Exits(0).Says("`make test` passed")
	w.Equal("what the answer left in the project", w.Git("status", "--porcelain"), "")
}

func TestFirstQuestionSaysWhatItWillNotRemember(t *testing.T) {
	t.Parallel()
	w, _ := suggestiveProject(t)
	w.Run("up", "--yes", "--check", "true", "--model", "tiny-coder", "work").Exits(0).Says("check    true (for this run only)")
	w.Run("up", "--model", "tiny-coder", "more").Exits(0).Says("there is no check")
}

func TestFirstQuestionAnsweredWithNoOrCtrlCStartsNothing(t *testing.T) {
	t.Parallel()
	w, chat := suggestiveProject(t)
	for keys, status := range map[string]int{"n\n": 1, "what?\nno\n": 1, "\x04": 1, "\x03": -1} {
		screen := w.OnTerminal(w.Command("up", "work"))
		screen.AwaitOutput(firstQuestion)
		screen.Type(keys)
		screen.Wait().Exits(status)
	}
	w.Run("ls", "--json").Prints("[]\n")
	w.Equal("model calls", len(chat.Calls()), 0)
}

func TestNothingIsAskedOrSuggestedWithoutATerminalOrForACommand(t *testing.T) {
	t.Parallel()
	w, _ := suggestiveProject(t)
	w.OnTerminal(w.Command("up", "--", "true")).Wait().Exits(0).Omits(firstQuestion, "make test")
	w.Run("up", "work").Exits(1).Says("--yes", "--model").Omits(firstQuestion)
	w.Run("up", "--model", "other", "work").Exits(1).Says(`no model is named "other"`, "tiny-coder")
	w.Run("up", "--model", "tiny-coder", "work").Exits(0).Says("nothing was verified").Omits("make test", "preset")
	w.Run("up", "--model", "tiny-coder", "--check", "true", "work").Exits(0).Says("`true` passed")
	w.Run("up", "--yes", "work").Exits(0).Says("`make test` passed").Omits(firstQuestion)
}

func TestAPresetLetsRealNpmInstall(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	w := rig.New(t, rig.Files{
		"package.json":            `{"dependencies": {"greeting": "1.0.0"}}`,
		"../package/package.json": `{"name": "greeting", "version": "1.0.0"}`, "../package/index.js": "console.log('hello')",
	})
	w.Launch(w.Program("tar", "-C", "..", "-czf", "../greeting.tgz", "package")).Wait().Exits(0)
	routes := http.NewServeMux()
	registry := httptest.NewServer(routes)
	t.Cleanup(registry.Close)
	type object = map[string]any
	routes.Handle("GET /greeting.tgz", http.FileServer(http.Dir(w.Home)))
	routes.HandleFunc("GET /greeting", rig.JSON(http.StatusOK, object{"name": "greeting", "versions": object{
		"1.0.0": object{"name": "greeting", "version": "1.0.0", "dist": object{"tarball": registry.URL + "/greeting.tgz"}},
	}}))
	w.Write(rig.Files{"../.npmrc": "registry=" + registry.URL + "/\n"})
	w.UseModel("", rig.Sh("npm install --no-audit --no-update-notifier"), rig.Done())

	w.Shell("curl -fsS " + registry.URL + "/greeting").Exits(7)
	w.Run("up", "--yes", "--check", "node node_modules/greeting", "work").Exits(0).Says("preset:npm")
	for _, request := range w.Log("request") {
		if request.Path == "/greeting.tgz" && request.Rule == "preset:npm" {
			return
		}
	}
	t.Errorf("the download is not in the record: %+v", w.Log("request"))
}

func TestADevcontainerIsNotTheUsualAnswerWhereTheCheckNeedsYourVirtualEnvironment(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{
		".devcontainer.json": `{"image": "127.0.0.1:1/python"}`, "pyproject.toml": "# pytest\n", ".venv/pyvenv.cfg": "", ".venv/bin/python": "#!/bin/sh\n",
	})
	w.UseModel("", rig.Done())
	screen := w.OnTerminal(w.Command("up", "work"))
	screen.AwaitOutput(firstQuestion)
	screen.Type("\n")
	screen.AwaitOutput("[y/N]")
	screen.Type("\n")
	screen.Wait().Exits(0).Says("made from .devcontainer.json", "your virtual environment")
	w.Run("up", "--image", "registry.test/python", "--mode", "offline", "more").Exits(1).Says("--image host").Omits(`{"error"`)
}
