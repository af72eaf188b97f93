package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"sbx/e2e/rig"
)

// capped runs sbx where no process may take over 2 GiB, and bounds the most that it or a child really held.
func capped(w *rig.World, mebibytes int64, args ...string) rig.Result {
	w.T.Helper()
	// A child of the test's own would start with the test's peak as its own.
	peak := filepath.Join(w.Root, "peak")
	w.Wrapper = []string{rig.Need(w.T, "time"), "--quiet", "--format=%M", "--output=" + peak, rig.Need(w.T, "prlimit"), "--data=" + fmt.Sprint(2<<30)}
	result := w.Run(args...).Omits("out of memory", "goroutine ")
	text, unread := os.ReadFile(peak)
	held, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if w.Must(errors.Join(unread, err)); held>>10 > mebibytes {
		w.T.Errorf("%d MiB were held", held>>10)
	}
	return result
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// A trial is a script to run inside, and what it must print.
type trial struct{ script, says string }

// many, in a script, prints a character that many times.
const many = `many() { head -c $1 /dev/zero | tr '\0' $2; }` + "\n"

// tryInside runs each trial after prepare, all in one container.
func tryInside(w *rig.World, mebibytes int64, prepare string, trials ...trial) {
	w.T.Helper()
	const end = "=== end"
	script := many + prepare
	for _, c := range trials {
		script += "\n{ " + c.script + "\n} 2>&1; echo " + end
	}
	outputs := strings.Split(capped(w, mebibytes, "up", "--", "sh", "-c", script).Exits(0).Stdout, end)
	for i, c := range trials {
		if !strings.Contains(outputs[i], c.says) {
			w.T.Errorf("%s\nwant %q in: %.600s", c.script, c.says, outputs[i])
		}
	}
}

// endless sends start, and then blanks for as long as they are taken.
func endless(start string) rig.Reply {
	return func(reply http.ResponseWriter, r *http.Request) {
		fmt.Fprint(reply, start)
		for blanks := bytes.Repeat([]byte(" "), 1<<20); r.Context().Err() == nil; {
			_, _ = reply.Write(blanks) // the context ends with the client
		}
	}
}

func TestBoundsOnRequestsAndCalls(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3")
	w := rig.New(t, nil)
	site := w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			reply.Header().Set("Long", strings.Repeat("a", 2<<20))
		}
		fmt.Fprint(reply, "served")
	})
	model := rig.NewModel(t, rig.Say("short"), rig.Say(strings.Repeat("a", 9<<20)))
	w.Configure("budget.usd = 1\nnetwork.allow = ['site.test:" + site.Port + "']\nnetwork.hosts = { 'site.test' = '127.0.0.1' }\n" +
		"[[model]]\nname = 'big'\nendpoint = '" + model.Endpoint() + "'\nremote = true\n" + tenthOfACent)
	const (
		post    = ` | curl -sS --noproxy '' -H 'Content-Type: application/json' --data-binary @- `
		call    = post + "$MODEL/chat/completions"
		graphQL = post + "$SITE/graphql"
		// It prints how long the answers are to a query with a little padding, and to one with too much.
		padded = `python3 -c '
import socket
for size in 4096, 4097:
	with socket.create_connection((open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53)) as s:
		s.sendall(size.to_bytes(2, "big") + b"\0\1\1\0\0\1\0\0\0\0\0\0\4site\4test\0\0\1\0\1".ljust(size, b"\0"))
		try: print("answered" if s.recv(1) else "dropped", end=" ")
		except ConnectionResetError: print("dropped")'`
	)
	tryInside(w, 300, "SITE=http://site.test:"+site.Port+" MODEL="+model.Endpoint(),
		trial{`curl -sS $SITE/$(many 9000 a)`, "the path is longer than 8192 bytes"},
		trial{`curl -sS -H "A: $(many 100000 a)" $SITE`, "431"},
		trial{`curl -s $SITE`, "header is too long"},
		trial{padded, "answered dropped"},
		trial{`echo '{"query":"{a}"}'` + graphQL, "served"},
		trial{`{ echo '{"query":"{a}"}'; many 1048576 '\n'; }` + graphQL, "sbx refused"},
		trial{`echo "{\"query\":\"{$(many 15000 a | sed 's/a/a /g')}\"}"` + graphQL, "sbx refused"},
		trial{`many 17000000 a` + call, "at most 16 MiB"},
		trial{`many 17000000 a | gzip -1 >/tmp/z; for i in $(seq 200); do cat /tmp/z; done` + call + ` -H 'Content-Encoding: gzip'`, "at most 16 MiB"},
		trial{`{ printf '{"model":"big","a":'; many 4000000 [; many 4000000 ]; echo }; }` + call, "not valid JSON"},
		trial{`{ printf '{'; seq -f '"k%g":1,' 300; echo '"model":"big"}'; }` + call, "more than 256 keys"},
		trial{`echo '{"model":"big","max_tokens":300}'` + call, "short"},
		trial{`echo '{"model":"big","max_tokens":300}'` + call + " | tail -c 99", "completion_tokens"},
		trial{`curl -s "http://refused.test/[1-1500]" | wc -l`, "1500"},
	)
	if listed := len(w.Log("request")); listed > 1000 || len(site.Seen()) != 2 {
		t.Errorf("%d requests are listed, and %d reached the site", listed, len(site.Seen()))
	}
	w.Equal("the cost of a reply that was metered and of one that was too long", w.Status().Spent, 0.4)
}

func TestBoundsOnTheLoop(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	// Each is six times as long in a message, and every later step's context has it.
	long := func(key string) rig.Reply {
		return rig.Say(`{"tool":"choose","question":"q","choice":"c","reason":"r","undo":"` + key + strings.Repeat("<", 1_000_000) + `"}`)
	}
	cases := []struct {
		reply rig.Reply
		says  string
	}{
		{rig.Sh(many + "sbx state $(many 70000 a) 2>&1 | grep -q 'may have 65536'"), "exit 0"},
		{rig.Do("state", "content", strings.Repeat("a", 70_000)), "under 65536 bytes"},
		{rig.Sh("mkdir .d; cd .d; touch $(seq 10001); truncate -s 17M big"), "exit 0"},
		{rig.Do("edit", "path", ".d/big", "old", "a", "new", "b"), "larger than 16 MiB"},
		{rig.Do("read", "path", ".d"), "over 10000 entries"},
		{rig.Say(strings.Repeat("a", 2<<20)), "cut off"},
		{rig.Sh("rm -r .d"), "exit 0"},
		{endless(`{"choices":[`), "cut off"},
		{long("a"), "recorded"}, {long("b"), "recorded"}, {long("c"), "recorded"},
	}
	var replies []rig.Reply
	for _, c := range cases {
		replies = append(replies, c.reply)
	}
	w.UseModel("", append(replies, rig.Done())...)
	capped(w, 300, "up", "work").Exits(0)
	for i, step := range w.Log("step")[:len(cases)] {
		if !strings.Contains(step.Result, cases[i].says) {
			t.Errorf("step %d: want %q in: %s", step.Step, cases[i].says, step.Result)
		}
	}
	w.Write(rig.Files{".agent/work/CHOICES.md": strings.Repeat("a", 5<<20)})
	capped(w, 300, "up", "--continue", "more").Exits(1).Says("at most 4 MiB")
}

func TestBoundsOnAnotherAgent(t *testing.T) {
	t.Parallel()
	// Each of these lines would fail the run, if it were interpreted.
	w, _ := withOwnAgent(t, plainProfile+"[[output]]\nwhen = { type = 'error' }\nfailure = 'why'\n", many+`ask 1; touch a
		fails() { printf '{"type":"error","why":"%s","a":' "$1"; cat; echo }; }
		{ many 65 [; many 65 ]; } | fails levels
		echo "[$(seq -s, 100001)]" | tr -d '\n' | fails values
		{ printf '"'; many 17000000 a; printf '"'; } | fails length`)
	capped(w, 300, "up", "--agent", "own", "--check", "true", "work").Exits(0)

	uses := strings.Repeat(`{"function":{"name":"shell","arguments":"{}"}},`, 1001)
	model := w.UseModel("", func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(reply, `{"choices":[{"message":{"tool_calls":[`+uses+`{}]}}]}`)
	})
	w.Write(rig.Files{"agent.sh": `curl -s --noproxy '' "$MODEL_URL" -d '{"model":"scripted"}' >reply`})
	capped(w, 300, "up", "--agent", "own", "--check", "true", "--supervision", "action", "uses").Exits(6).Says(`{"choices":[`)
	model.Script(endless(""))
	capped(w, 400, "up", "--agent", "own", "--check", "true", "--supervision", "action", "length")
	w.Holds(w.Read(inWorkspace(w, "reply")), "longer than the 32 MiB")
}

func TestBoundsOnFilesThatTheAgentWrites(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	for _, c := range []trial{
		{`mkdir -p $(yes d | head -n 1100 | tr '\n' /)`, "nested more than 1000 deep"},
		{`p=$(yes $(many 250 d) | head -n 10 | tr '\n' /); mkdir -p $p e/$p; mv e $p`, "longer than 4096 bytes"},
		{"truncate -s 129G big", "over 128 GiB, the most"},
		{"truncate -s 100G a; mkdir d; truncate -s 101G d/b; chmod 0 d", `128 GiB larger than it is on disk, which a snapshot would have to read: shrink or remove some, such as "b"`},
		{`many 33554432 a >0; python3 -c 'import os; [os.link("0", str(i)) for i in range(1, 4200)]'`, "sparse files and hard links"},
		{"seq 100001 >.gitignore", "100000 lines"},
		{"many 9000000 a >.gitignore", "8 MiB"},
		{"mkdir -p a; seq 60000 | tee .gitignore >a/.gitattributes", `"top/a/.gitattributes"`},
	} {
		capped(w, 300, "up", "--", "sh", "-c", many+"mkdir top; cd top; "+c.script).Exits(125).Says(c.says)
		w.Shell("chmod -R u+rwx top; rm -r top").Exits(0)
	}
	capped(w, 500, "up", "--", "sh", "-c", "for i in $(seq 8); do mkdir $i; seq 99000 >$i/.gitignore; done").Exits(0)
	capped(w, 500, "up", "--", "sh", "-c", "rm -r ?; truncate -s 33M .git/index .git/HEAD").Exits(0)
}

func TestBoundsOnWhatAGateWrites(t *testing.T) {
	t.Parallel()
	w, s := rig.NewRepo(t, nil), shelf{}
	base := busybox(w).Layers[0]
	s["tag"] = saying(s.manifest(base, 1, len(base)))
	image := s.serve(w) + "/image:tag"
	judged := func(check string) rig.Result {
		return capped(w, 300, "up", "--image", image, "--check", check, "--", "true")
	}
	w.Configure("resources.disk = '4MiB'")
	for _, file := range []string{"/root/junk", "junk", "~/.cache/junk"} {
		judged("for i in $(seq 200); do head -c 524288 /dev/zero >>"+file+"; sleep 0.05; done").Exits(125).Says("the gates' files take", "allows 4.0 MiB", "safe to delete")
	}
	w.Configure("")
	// What a gate left in its folder is no obstacle to the next.
	judged(`mkdir -p $(yes d | head -n 1100 | tr '\n' /)`).Exits(0)
	judged("test ! -e d -a ! -e junk").Exits(0)
}

func TestBoundsOnSavedOutputsAndReplies(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]rig.Reply{
		"outputs": rig.Sh(many + "many 900000 a"),
		"replies": rig.Say(strings.Repeat("a", 900_000) + `{"tool":"read","path":"."}`),
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t, nil)
			model := w.UseModel("[resources]\ndisk = '4MiB'", reply, reply, reply, rig.Done())
			capped(w, 300, "up", "work").Exits(1).Says("saved outputs and replies", "4 MiB", "resources.disk")
			w.Equal("calls", len(model.Calls()), 3)
			w.Run("up").Exits(0)
		})
	}
}

func TestBoundsOnAnAgentsSettings(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, plainProfile+"[settings.'own.json']\nset = 1\n", "head -c 100 ~/own.json >seen")
	w.Shell(many + `{ printf '{"mine":"'; many 17000000 a; printf '"}'; } >~/own.json`).Exits(0)
	capped(w, 300, "up", "--agent", "own", "--check", "true", "work").Exits(0)
	w.Equal("the settings", w.Read(inWorkspace(w, "seen")), `{"set":1}`)
}

func TestBoundsOnTheAgentsCommits(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	for name, c := range map[string]struct{ commits, bytes, kept int }{"few": {3, 60_000, 3}, "long": {3, 66_000, 1}, "many": {501, 1, 1}} {
		w.UseModel("", rig.Sh(many+fmt.Sprintf(`message=$(many %d a); for i in $(seq %d); do
			printf 'commit refs/heads/made\ncommitter a <a@example.test> 1 +0000\ndata <<END\n%%s\nEND\n' $message
			[ $i = 1 ] && echo from $(git rev-parse HEAD)
			printf 'M 644 inline work\ndata <<END\n%%s\nEND\n' $i
		done | git fast-import --quiet && git reset -q --hard made`, c.bytes, c.commits)), rig.Done())
		capped(w, 300, "up", name).Exits(0)
		w.Equal("commits handed back of "+name, w.Git("rev-list", "--count", "main..sbx/"+name), c.kept)
	}
}

func TestBoundsOnGitObjectsThatUnfold(t *testing.T) {
	t.Parallel()
	const billionFiles = `id=$(git hash-object -w work) kind='100644 blob'
for level in $(seq 9); do id=$(seq -f "$kind $id	%g" 10 | git mktree) kind='040000 tree'; done
git update-ref HEAD $(git -c user.name=a -c user.email=a@example.test commit-tree -p HEAD -m Unfold $id)`
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh("echo done >work\n"+billionFiles+" && echo made"), rig.Done())
	capped(w, 800, "up", "work").Exits(0)
	w.Holds(w.Read(w.Log("step")[0].Output), "made")
	w.Equal("the branch's files", w.Git("ls-tree", "--name-only", w.Status().Branch), "work")
}

func TestBoundsOnTheTimeThatGitTakes(t *testing.T) {
	t.Parallel()
	var skipped time.Duration
	for wait, kept := range map[time.Duration]int{time.Minute: 2, 2 * time.Minute: 1} {
		w := rig.NewRepo(t, nil)
		// This git stalls over the agent's first commit until it is let go.
		w.Write(rig.Files{"../slow/git": fmt.Sprintf("#!/bin/sh\ncase \"$PWD $*\" in */agent*diff-tree*) mkdir %[1]s/asked 2>/dev/null && "+
			"while test -e %[1]s/asked -a ! -e %[1]s/go; do sleep 0.05; done; esac\nexec %s \"$@\"\n", w.Home, rig.Need(t, "git"))})
		w.Must(os.Chmod(w.Path("../slow/git"), 0o755))
		w.Env = append(w.Env, "PATH="+w.Path("../slow")+":"+os.Getenv("PATH"))
		w.UseModel("", rig.Sh("for i in 1 2; do echo $i >work; git add work; git commit -qm $i; done"), rig.Done())
		w.SkipAhead(skipped)
		run := w.Start("up", "work")
		rig.Await(t, "git to stall", func() bool { return w.Exists("../asked") })
		skipped += wait
		w.SkipAhead(skipped)
		if w.Status(); kept == 2 { // which also wakes the supervisor
			w.Write(rig.Files{"../go": ""})
		}
		run.Wait().Exits(0)
		w.Equal(fmt.Sprint("commits handed back after ", wait), w.Git("rev-list", "--count", "main..sbx/work"), kept)
		w.Equal("the work", w.Git("show", "sbx/work:work"), "2")
	}
}

func TestBoundsOnASourceFileWithTests(t *testing.T) {
	t.Parallel()
	for mebibytes, status := range map[int]int{15: 0, 16: 5} {
		w := rig.NewRepo(t, rig.Files{"lib.rs": "fn answer() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn answers() {}\n}\n"})
		grow := fmt.Sprintf("{ printf //; many %d a; echo; } >>lib.rs", mebibytes<<20)
		if result := capped(w, 400, "up", "--check", "grep -q 'fn answer()' lib.rs", "--", "sh", "-c", many+grow).Exits(status); status != 0 {
			result.Says("the pass needs the changes to lib.rs")
		}
	}
}

func TestBoundsOnFilesThatComeWithAProject(t *testing.T) {
	t.Parallel()
	const (
		catalog      = "plan/catalog.json"
		devcontainer = ".devcontainer/devcontainer.json"
	)
	for _, c := range []struct{ file, text, command, says string }{
		{"sbx.toml", strings.Repeat("#", 300<<10), "approve --yes", "larger than the limit"},
		{"sbx.toml", "a = " + strings.Repeat("[", 9000), "approve --yes", "not valid TOML"},
		{"sbx.toml", numbered(30_000, "k%x=1\n"), "approve --yes", "more than 10000 keys"},
		{catalog, strings.Repeat(" ", 9<<20), "plan", "under 8388608 bytes"},
		{catalog, strings.Repeat("[", 7<<20), "plan", "100000 brackets"},
		{catalog, `{"phases":[` + numbered(90_000, `{"id":"P%d"},`) + "]}", "plan", "at most 200 phases"},
		{catalog, `{"phases":[{"id":"P"}],"tasks":[` + numbered(2001, `{"id":"T%d"},`) + "]}", "plan", "at most 2000 tasks"},
		{catalog, `{"phases":[{"id":"P"}],"tasks":[{"id":"T","dependencies":[` + numbered(100_001, "%d,") + "]}]}", "plan", "at most 100000 dependencies"},
		{"PROJECT.md", strings.Repeat("|G1\n", 200_000), "trace", " 1000 broken"},
		{"PROJECT.md", strings.Repeat("a", 5<<20), "trace", "at most 4 MiB"},
		{devcontainer, strings.Repeat("[", 1<<20), "up --image " + devcontainer + " -- true", "10000 brackets"},
		{devcontainer, strings.Repeat(" ", 2<<20), "up --image " + devcontainer + " -- true", "limit of 1MiB"},
		{"Dockerfile", strings.Repeat("#\n", 1<<20), "up --image Dockerfile -- true", "limit of 1MiB"},
		{"Dockerfile", numbered(50_000, "ARG a%d=b\n"), "up --image Dockerfile -- true", "1000 variables"},
		{"Dockerfile", "ARG a=b\n" + strings.Repeat("ARG a=$a$a\n", 16) + "ARG c=${a//b/$a}", "up --image Dockerfile -- true", "or could be"},
		{"Dockerfile", "ARG a=b\n" + strings.Repeat("ARG a=$a$a\n", 40), "up --image Dockerfile -- true", "limit of 128 KiB"},
		{"Dockerfile", "FROM scratch\nARG a=" + strings.Repeat("b", 60_000) + "\nCOPY <<END /f\n" + strings.Repeat(strings.Repeat("$a", 1000)+"\n", 100) + "END\n", "up --image Dockerfile -- true", "limit of 1024 KiB"},
	} {
		t.Run(c.says, func(t *testing.T) {
			t.Parallel()
			capped(rig.New(t, rig.Files{c.file: c.text}), 300, strings.Fields(c.command)...).Says(c.says)
		})
	}
}

func TestBoundsOnAPageOfChoices(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"BRIEFING.md": "Work.", "CHOICES.md": numbered(5000, "## C1%d\nQuestion: "+strings.Repeat("a", 400)+"\nOverride:\n")})
	w.UseModel("", chooseADatabase(), rig.Done())
	capped(w, 300, "up", "work").Exits(0).Says("CHOICES.md is full")
}

func TestBoundsOnDecisionsAndBundles(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"PROJECT.md": "# A project\n"})
	for i := range 9 {
		w.Write(rig.Files{fmt.Sprintf("decisions/%04d-a.md", i): strings.Repeat("a", 4<<20)})
	}
	capped(w, 300, "trace").Says("32 MiB in all")
	for _, c := range []struct {
		name  string
		files int
		size  int64
	}{{"records/%d.jsonl", 1, 3 << 30}, {"heads/%d.txt", 1, 17 << 20}, {"records/%d.jsonl", 20_003, 0}} {
		var bundle bytes.Buffer
		zipped := gzip.NewWriter(&bundle)
		for archive, i := tar.NewWriter(zipped), 0; i < c.files; i++ {
			w.Must(archive.WriteHeader(&tar.Header{Name: fmt.Sprintf(c.name, i), Size: c.size}))
		}
		w.Must(zipped.Close())
		w.Write(rig.Files{"b.tar.gz": bundle.String()})
		capped(w, 300, "audit", "--verify", "b.tar.gz").Exits(1).Says("past the limits")
	}
}
