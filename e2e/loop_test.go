package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func messageReply(finish string, message map[string]any) rig.Reply {
	return rig.JSON(http.StatusOK, map[string]any{"choices": []any{map[string]any{"message": message, "finish_reason": finish}}})
}

func TestLoopCarriesOutEveryActionAndShowsItsProgress(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"poem": "roses are red\nviolets are blue\n"})
	model := w.UseModel("",
		rig.Do("search", "pattern", "vio.ets"), rig.Do("read", "path", "poem", "lines", 1),
		rig.Do("edit", "path", "poem", "old", "are", "new", "were"), rig.Do("edit", "path", "poem", "old", "red", "new", "pink"),
		rig.Do("write", "path", "new/file", "content", "x"), rig.Sh("wc -l poem; exit 3"),
		chooseADatabase(), rig.Do("state", "content", "nearly there"), rig.Say("Thinking."), rig.Done())
	w.Run("up", "--check", "grep pink poem", "work").Exits(0).Prints("").Says(`
sbx: step 1  $0.00  search vio.ets: matching lines: 1
sbx: step 2  $0.00  read poem: lines 1-1
sbx: step 3  $0.00  edit poem: failed: the passage has 2 matches
sbx: step 4  $0.00  edit poem: replaced the passage at line 1
sbx: step 5  $0.00  write new/file: wrote 1 bytes
`, `
sbx: step 6  $0.00  run wc -l poem; exit 3: exit 3
sbx: step 7  $0.00  choose Which database? (recorded as C1)
sbx: step 8  $0.00  state: replaced STATE.md
sbx: step 9  $0.00  no action: the reply held no action
sbx: running the check: grep pink poem
sbx: step 10  $0.00  done
sbx: the model says: All tests pass.
sbx: run work is done at step 10, with $0.00 spent: the check `+"`grep pink poem`"+` passed
sbx: the work is on the branch sbx/work
sbx: next:
     sbx diff `)
	for step, shown := range map[int]string{
		1: "poem:2: violets are blue", 2: `"start":2`, 3: "until it has one", 6: "exit 3\n2 poem", 8: "# STATE.md\nnearly there", 9: "Nothing was done",
	} {
		w.Holds(model.Prompts()[step], shown)
	}
	w.Equal("the work", w.Git("show", "sbx/work:poem", "sbx/work:new/file"), "roses are pink\nviolets are blue\nx")
	w.Equal("the person's own file", w.Read("poem"), "roses are red\nviolets are blue\n")
}

func TestLoopPromptsAreFreshSmallAndStableAtTheStart(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"full.md": strings.Repeat("The whole skill. ", 1500), "short.md": "The gist."})
	model := w.UseModel("context = 8192\n", rig.Sh("seq 20000"))
	skills := []string{"--skill", "full.md", "--skill-short", "short.md"}
	w.Run(append([]string{"up", "--max-steps", "12", "count things"}, skills...)...).Exits(2)
	stable, _, _ := strings.Cut(model.Prompts()[0], "# STATE.md")
	w.Holds(stable, "count things", "The gist.")
	w.Lacks(stable, "The whole skill.")
	for i, call := range model.Calls() {
		if prompt := call.Prompt(); len(call.Messages) != 2 || len(prompt) > 8192/2*3 || !strings.HasPrefix(prompt, stable) {
			t.Errorf("call %d has %d messages and %d bytes:\n%s", i, len(call.Messages), len(prompt), prompt)
		}
	}

	w.Run(append([]string{"up", "--max-steps", "1", "--context-tokens", "64000", "count things"}, skills...)...).Exits(2)
	w.Holds(model.Prompts()[12], w.Read("full.md"))
	w.Run("up", "--skill", "full.md", "count things").Exits(1).Says("give a short form of the skill")
}

func TestLoopTakesWrappedAndNativeRepliesButNeverHalfOfOne(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	touch := func(name string) string { return rig.Action("run", "cmd", "touch "+name) }
	model := w.UseModel("",
		rig.Say("Here goes {so to speak}:\n```json\n"+touch("fenced")+"\n```\nThat should do."),
		rig.Say("<think>Perhaps "+touch("mused")+"? No.</think>"+touch("reasoned")),
		messageReply("tool_calls", map[string]any{"content": nil, "tool_calls": []any{
			map[string]any{"type": "function", "function": map[string]any{"name": "run", "arguments": `{"cmd":"touch native"}`}},
		}}),
		messageReply("length", map[string]any{"content": `{"tool":"write","path":"cut","content":"half`}),
		rig.Say(touch("one")+touch("two")),
		rig.Done())
	w.Run("up", "work").Exits(0).Says("no action: the reply was cut off").Omits("Think less", `{"tool"`)
	w.Equal("files made", w.Git("ls-tree", "--name-only", "sbx/work"), "fenced\nnative\nreasoned")
	w.Holds(model.Prompts()[4], "cut off at the length limit", "Nothing was done. Reply with exactly one JSON object")
}

func TestLoopReadsAFullOutputBackByRange(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	const saved = ".agent/work/out/step-1.txt"
	model := w.UseModel("", rig.Sh("seq -f line%g 50000"), rig.Do("read", "path", saved, "start", 25000, "lines", 2), rig.Done())
	w.Run("up", "work").Exits(0)
	w.Holds(model.Prompts()[1], "line1\n", "line50000\n", saved)
	w.Lacks(model.Prompts()[1], "line25000\n")
	w.Holds(model.Prompts()[2], "line25000\n", "line25001\n")
	w.Equal("saved lines", strings.Count(w.Read(saved), "\n"), 50000)
}

func TestLoopGoesOnAfterACommandTimesOut(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Approve("command_timeout = '1s'")
	model := w.UseModel("", rig.Sh("sleep 600"), rig.Done())
	w.Run("up", "work").Exits(0).Says("timed out after 1s")
	w.Holds(model.Prompts()[1], "timed out")
}

func TestLoopGoesOnPastItsStepAndTimeLimitsWhenTheyAreRaised(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", rig.Sh("echo x >>tally"))
	w.Run("up", "--max-steps", "2", "work").Exits(2).Says("limit of 2 steps", "sbx up --max-steps N", "sbx/work-wip")
	w.Run("up").Exits(2)
	w.Run("up", "--max-steps", "3").Exits(2)
	w.Equal("the work", w.Git("show", "sbx/work-wip:tally"), "x\nx\nx")

	model.Script(rig.Hang())
	w.Run("up", "--max-time", "1s", "wait").Exits(2).Says("time limit of 1s", "sbx up --max-time TIME")
	w.Equal("state", w.Status().State, "limit")
	model.Script(rig.Done())
	w.Run("up").Exits(2)
	w.Run("up", "--max-time", "1h").Exits(0)
}

func TestLoopResumesAfterSIGKILL(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", rig.Do("state", "content", "remember the milk"), rig.Sh("echo half >made; sleep 600"), rig.Done())
	run := w.Start("up", "--check", "test -e made", "work")
	rig.Await(t, "the command runs", func() bool { return len(model.Calls()) == 2 })
	made := w.Status().Workspace + "/made"
	rig.Await(t, "the file is made", func() bool { return w.Exists(made) && w.Read(made) != "" })
	w.Must(run.Process.Kill())
	run.Wait()
	rig.Await(t, "status tells", func() bool { return w.Status().State == "crashed" })
	w.Run("diff").Exits(0).Says("+half")
	w.Run("up").Exits(0).Says("`test -e made` passed")
	w.Holds(model.Prompts()[2], "remember the milk", "started again")
	w.Equal("the work", w.Git("show", "sbx/work:made"), "half")
}

func TestANewCheckOnAFinishedRunIsNotTakenForPassed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh("touch a"), rig.Done())
	w.Run("up", "--check", "true", "work").Exits(0)
	w.Run("up", "--check", "true").Exits(0).Says("nothing to resume")
	w.Run("up", "--check", "false").Exits(1).Says("has finished its task", "`sbx up --name work --check false -- true`")
	w.Run("up", "--name", "work", "--check", "false", "--", "true").Exits(5)

	w.UseModel("", rig.Sh("touch b"), rig.Done())
	w.Approve("check = 'true'")
	w.Run("up", "more").Exits(0)
	w.Approve("check = 'false'")
	w.Run("up").Exits(1).Says("has not passed the check `false`")
}

func TestContinueFollowsUpOnTheSameBranch(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", rig.Sh("touch a"), rig.Done(), rig.Sh("cp a b"), rig.Done())
	w.Run("up", "--name", "letters", "add a").Exits(0).Says("sbx diff --name letters")
	w.Run("up").Exits(0).Says("nothing to resume")
	w.Run("up", "--name", "letters", "add b").Exits(1).Says("--continue")
	w.Run("up", "--continue", "add b").Exits(0)
	w.Holds(model.Prompts()[2], "add a", "add b")
	w.Equal("the branch", strings.Fields(w.Git("log", "--format=%s:", "--name-only", "main..sbx/letters")), "[add b: b add a: a]")
}

func TestTwoRunsWorkSideBySide(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	names, held := []string{"first", "second"}, rig.Hold(t)
	slow := rig.NewModel(t, rig.Sh("touch first"), held.Then(rig.Done()))
	first := w.Start("up", "--endpoint", slow.Endpoint(), "first")
	held.Await()
	w.Run("up").Exits(1).Says("run first is running")
	w.Run("up", "--endpoint", rig.NewModel(t, rig.Sh("touch second"), rig.Done()).Endpoint(), "second").Exits(0)
	var runs []rig.Status
	w.Run("ls", "--json").Decode(&runs)
	w.Equal("runs", fmt.Sprintln(runs[0].Name, runs[0].State, runs[1].Name, runs[1].State), "first running second done\n")
	held.Release()
	first.Wait().Exits(0).Says("sbx apply --name first")
	for _, name := range names {
		w.Equal("the branch", w.Git("ls-tree", "--name-only", "sbx/"+name), name)
	}
}

func TestReplayOfAnEarlierRunGivesTheSameTree(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n"})
	model := w.UseModel("", rig.Sh("echo 2 >>a"), messageReply("length", map[string]any{"content": rig.Action("run", "cmd", "touch cut")}),
		rig.Say("Hmm."), rig.Do("write", "path", "b", "content", "é\n"), rig.Done())
	w.Run("up", "work").Exits(0)
	w.Run("up", "--replay", ".agent/work/replies.jsonl", "--max-steps", "2", "again").Exits(2).Says("model: none (replies come from the recording")
	w.Run("up", "--max-steps", "9").Exits(0)
	w.Equal("the tree", w.Git("rev-parse", "sbx/again^{tree}"), w.Git("rev-parse", "sbx/work^{tree}"))
	w.Equal("model calls", len(model.Calls()), 5)
}
