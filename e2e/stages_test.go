package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/e2e/rig"
)

const builtInAnswers = "bulk_grams 8929, postage 1354, refund 887; test_reserve -233, restock_test 4812, test_worth 2607"

// withLibrary gives the project a library of two stages, the second of which has a fixture.
func withLibrary(w *rig.World) {
	files := rig.Files{}
	for name, text := range map[string]string{
		"workflow.json": `{"steps": [
			{"order": 2, "prompt_slug": "task_build_it", "title": "Build", "done_when": "it is built", "branches": ["task_polish"]},
			{"order": 1, "prompt_slug": "task_map_it", "title": "Map", "done_when": "there is a map"}],
			"entries": [{"state": "Mapped", "start": "task_build_it"}, {"state": "Unknown land", "start": "task_map_it", "then": ["task_build_it"]}]}`,
		"skills/map-it/SKILL.md": "HOW TO MAP", "skills/polish/SKILL.md": "HOW TO POLISH",
		"skills/build-it/SKILL.md": strings.Repeat("HOW TO BUILD, at length. ", 2000), "compact/build-it.md": "HOW TO BUILD, in short",
		"fixtures/wall/defects.json":       `{"skill": "build-it", "description": "SPOILER", "defects": [{"id": "crack", "must_mention": ["SPOILER", "north"]}]}`,
		"fixtures/wall/EXPECTED_REPORT.md": "SPOILER", "fixtures/wall/survey": "the north side",
	} {
		files[filepath.Join(w.Home, "library", name)] = text
	}
	w.Write(files)
	w.Approve("skills = '~/library'")
}

func TestQualifyScoresAModelThatNeverSeesTheAnswersAndRoutesByThat(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"mine": "x"})
	model := w.UseModel("", rig.Sh("ls -A; grep -c 'bulk_grams.*892[9]' $(command -v sbx)"), says("bulk_grams 8929"), says(builtInAnswers))
	w.Run("qualify").Exits(1).Says("1 holds, 2 broken, 0 skipped", "covers 33%", "did not pass parcel-rates", "passed green-suite")
	w.Holds(model.Prompts()[1], "rates.sh\n0")
	w.Lacks(model.Prompts()[1], "defects.json", "mine\n")
	w.Run("up", "work").Exits(1).Says("failed its fixture as builder")

	var scored []struct{ Record string }
	w.Run("qualify", "--json", "parcel-rates").Exits(0).Decode(&scored)
	record, err := os.ReadFile(scored[0].Record)
	w.Must(err)
	w.Holds(string(record), `"kind":"request"`, "3 holds")
	w.Run("up", "work").Exits(0).Omits("no score")
	w.UseModel("", rig.Done())
	w.Run("up", "work").Exits(0).Says("no score as builder", "sbx qualify")
	w.Run("qualify", "nothing").Exits(1).Says("green-suite")
}

func TestQualifyIsUnderTheModeAndOneCap(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("price = { input = 1000, output = 1000 }\n", says(builtInAnswers))
	w.Run("qualify", "--budget", "0.01").Exits(4).Says("has no score")
	w.Run("qualify", "--mode", "offline", "--endpoint", "https://models.test/v1", "--allow-remote").Exits(1).Says("offline")
	w.Equal("calls", len(model.Calls()), 0)
	w.Run("up", "--budget", "50", "work").Exits(0).Omits("no score")

	model.Script(rig.JSON(http.StatusOK, map[string]any{
		"choices": []map[string]any{{"message": map[string]any{"content": rig.Action("done", "summary", builtInAnswers)}}}, "usage": map[string]any{"prompt_tokens": 9000, "completion_tokens": 10},
	}))
	w.Run("qualify", "--budget", "10").Exits(4).Says("passed parcel-rates", "has no score").Omits("passed green-suite")
}

func TestAScoreLapsesWhenOllamaHasOtherWeightsUnderTheName(t *testing.T) {
	t.Parallel()
	w, model := rig.NewRepo(t, nil), rig.NewModel(t, says("spoiler, north"), rig.Done(), says("ACCEPT"))
	var digest atomic.Int64
	ollama := w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/tags":
			rig.JSON(http.StatusOK, map[string]any{"models": []map[string]any{{"name": "tiny:latest", "digest": fmt.Sprint(digest.Load())}}})(reply, r)
		case "/v1/chat/completions":
			model.ServeHTTP(reply, r)
		}
	})
	w.Configure("[[model]]\nname = 'tiny'\napi = 'chat'\nendpoint = 'http://127.0.0.1:" + ollama.Port + "/v1'")
	withLibrary(w)
	w.Run("qualify", "wall").Exits(0)
	digest.Store(1)
	w.Run("up", "--stages", "build-it", "work").Exits(6).Says("sbx qualify wall")
	digest.Store(0)
	w.Run("up").Exits(0)
}

func TestAConfidentialFixtureOrSkillDoesNotReachARemoteModel(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{
		"lib/workflow.json": `{"steps": [{"prompt_slug": "task_mix"}]}`, "lib/skills/mix/SKILL.md": "the recipe",
		"lib/fixtures/pot/defects.json": `{"defects": [{"id": "salt"}]}`, "lib/fixtures/pot/soup": "the recipe",
	})
	provider := rig.NewProvider(t, rig.Move{Text: rig.Action("done", "summary", "salt")})
	w.Env = append(w.Env, provider.Variables(providerKey)...)
	w.Approve("skills = 'lib'\n[confidential]\n'lib/**' = 'machine'")
	w.Run("qualify", "--allow-remote", "--budget", "5", "pot").Exits(1).Says("fixture pot is confidential")
	w.Run("up", "--allow-remote", "--budget", "5", "work").Exits(1).Says("it is confidential")
	w.Equal("calls", len(provider.Calls()), 0)
}

func TestStagesAreEnteredAtTheProjectsStateAndPassedOneAtATimeByAQualifiedModel(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	withLibrary(w)
	model := w.UseModel("", says("ENTRY 2: nothing is known"))
	w.Run("up", "--stages", "paint-it", "work").Exits(1).Says("map-it,build-it")
	w.Run("up", "work").Exits(6).Says("Unknown land", "sbx qualify wall")
	model.Script(rig.Sh("grep -r '' . ~/library"), says("north"))
	w.Run("qualify", "wall").Exits(1)
	w.Holds(last(model.Prompts()), "the north side", "HOW TO BUILD, in short")
	w.Lacks(last(model.Prompts()), "SPOILER")
	w.Run("up").Exits(6)
	model.Script(says("A spoiler: north"))
	w.Run("qualify", "wall").Exits(0)

	before := len(model.Calls())
	model.Script(rig.Done(), says("REJECT no map"), rig.Sh("touch map"), rig.Done(), says("ACCEPT"),
		rig.Sh("cp .agent/work/skill-polish.md house"), rig.Done(), says("ACCEPT"))
	w.Run("up").Exits(0)
	prompts := model.Prompts()[before:]
	w.Holds(prompts[1], "You are the reviewer", "there is a map")
	w.Holds(prompts[2], "You are the researcher", "HOW TO MAP", "no map")
	w.Lacks(prompts[2], "HOW TO BUILD")
	w.Holds(prompts[5], "You are the builder", "HOW TO BUILD, in short", "skill-polish.md")
	w.Lacks(prompts[5], "HOW TO MAP", "HOW TO POLISH")
	w.Equal("commits", w.Git("log", "--format=%s", "main..sbx/work"), "Build: work\nMap: work")
	w.Equal("the other skill", w.Git("show", "sbx/work:house"), "HOW TO POLISH")

	w.UseModel("", rig.Done())
	w.Run("up", "--stages", "build-it", "again").Exits(6).Says("sbx qualify wall")
	w.Run("fork", "0", "--name", "other").Exits(0)
	w.Run("up", "--check", "true", "--", "true").Exits(5).Says("the stage build-it has gates of its own")
}

func TestAQualifiedResearcherAndTesterAreCalledIn(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	withLibrary(w)
	model := w.UseModel("", says(builtInAnswers))
	w.Run("qualify").Exits(0)
	done := rig.Done()
	model.Script(done, done, done, says("Try a compass"), rig.Sh("touch map"), done, says("It tears when wet"), says("ACCEPT"))
	w.Run("up", "--stages", "map-it", "--check", "test -e map", "work").Exits(0)
	prompts := model.Prompts()[2:]
	w.Holds(prompts[4], "Try a compass")
	w.Holds(prompts[6], "You are the tester")
	w.Holds(prompts[7], "You are the reviewer", "It tears when wet")
}

func TestAnotherAgentIsQualifiedAndGoesThroughTheStages(t *testing.T) {
	t.Parallel()
	w, provider := withProvider(t, "codex", rig.Move{Text: "spoiler, north"}, rig.Move{Text: "ENTRY 1"}, rig.Move{Shell: "touch house"}, rig.Move{Text: "Built."}, rig.Move{Text: "ACCEPT"})
	withLibrary(w)
	w.Run("qualify", "--agent", "codex", "--allow-remote", "--budget", "50", "wall").Exits(0)
	w.Run("up", "--agent", "codex", "--allow-remote", "--budget", "50", "work").Exits(0)
	w.Holds(provider.Calls()[2].Body, "HOW TO BUILD", "it is built")
	w.Equal("the work", w.Git("diff", "--name-only", "main", "sbx/work"), "house")
}

func TestAFollowUpLeavesOutAStageThatIsNotRepeatable(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{
		"lib/workflow.json": `{"steps": [{"prompt_slug": "found", "repeatable": false}, {"prompt_slug": "change", "repeatable": true}],
			"entries": [{"state": "Any", "start": "found", "then": ["change"]}]}`,
		"lib/skills/found/SKILL.md": "Found it.", "lib/skills/change/SKILL.md": "Change it.",
	})
	w.Approve("skills = 'lib'")
	w.UseModel("", says("ACCEPT"))
	w.Run("up", "work").Exits(0).Says("stages: found, change")
	w.Run("up", "--continue", "more").Exits(0).Says("stages: change")
}
