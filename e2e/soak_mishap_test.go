package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/e2e/rig"
)

// doneNowAndThen lets mishaps fall on the gates and the hand-back too.
func doneNowAndThen(call int64) rig.Reply { return map[bool]rig.Reply{true: rig.Done()}[call%7 == 0] }

// kill kills a run's supervisor, the init of one of its containers, or both, and names what was there to kill.
func kill(random *rand.Rand, run *rig.Process) (killed string) {
	whom := random.IntN(3)
	if inits := rig.InitsOf(run.Process.Pid); whom > 0 && len(inits) > 0 && !run.Ended() {
		if syscall.Kill(inits[random.IntN(len(inits))], syscall.SIGKILL) == nil {
			killed = "init "
		}
	}
	if whom < 2 && run.Process.Kill() == nil {
		killed += "supervisor"
	}
	return strings.TrimSpace(killed)
}

func TestSoakKillsAtAnyMoment(t *testing.T) {
	t.Parallel()
	each := min(50, (*soakKills+1)/2)
	for life := range (*soakKills + each - 1) / each {
		t.Run(fmt.Sprint("run", life), func(t *testing.T) {
			t.Parallel()
			o, random, dealt := newOrdeal(t), soakRandom(life), map[string]int{}
			if o.answer(doneNowAndThen); life%2 == 1 {
				o.flags = []string{"--in-place"}
			}
			for kills := 0; kills < each; {
				run := o.start()
				for killed := ""; !strings.HasSuffix(killed, "supervisor") && !run.Ended(); {
					o.awaitMoment(random, run)
					if killed = kill(random, run); killed != "" {
						kills, dealt[killed] = kills+1, dealt[killed]+1
					}
				}
				if ended := run.Wait(); ended.Status > 0 { // as when the gate's init was killed, or the agent's too often
					ended.Exits(1).Says("container")
				}
				o.requireNothingLost()
			}
			o.finish()
			o.Equal("the kills fell among the calls", o.calls.Load() > int64(each/2), true)
			t.Logf("killed: %v, among %d calls, %d posts and %d snapshots", dealt, o.calls.Load(), len(o.site.Seen()), len(o.listed))
		})
	}
}

// fill leaves so many pages free on the disk of path.
func fill(w *rig.World, path string, pages int64) {
	w.T.Helper()
	ballast, err := os.Create(path)
	w.Must(err)
	defer ballast.Close()
	size, err := io.Copy(ballast, rand.NewChaCha8([32]byte{}))
	w.Equal("the disk is full", errors.Is(err, syscall.ENOSPC), true)
	w.Must(ballast.Truncate(max(size-pages*int64(os.Getpagesize()), 0)))
}

func TestSoakAFullDisk(t *testing.T) {
	if !rig.Alone(t, `mkdir disk; mount -t tmpfs -o size=$((12 + `+fmt.Sprint(*soakFills)+`))m small disk; export TMPDIR=$PWD/disk`) {
		return
	}
	o, random, halted := newOrdeal(t), soakRandom(0), 0
	o.answer(doneNowAndThen)
	ballast := o.Root + "/ballast"
	for fills := 0; halted < *soakFills; fills++ {
		o.Equal("a full disk halts runs", fills < 10+4**soakFills, true)
		// A run that starts on a disk with next to no room meets its end at any write. One that had room halts before.
		early, pages := random.IntN(2) == 0, random.Int64N(4<<random.IntN(5))
		if early {
			fill(o.World, ballast, pages)
		}
		run := o.start()
		if !early {
			o.awaitMoment(random, run)
			fill(o.World, ballast, pages/8)
		}
		if ended := run.Wait(); ended.Status != 0 {
			ended.Exits(1).Says("space left")
			halted++
		}
		o.requireNothingLost()
		o.Must(os.Remove(ballast))
		if random.IntN(2) == 0 {
			run := o.start()
			o.awaitCalls(2, run)
			o.Run("stop").Exits(0)
			o.Equal("a resumed run is stopped or done:\n"+run.Output(), slices.Contains([]int{0, 3}, run.Wait().Status), true)
		}
	}
	o.finish()
	o.Equal("what git sees in the project", o.Git("status", "--porcelain"), "")
	fill(o.World, ballast, 0)
	o.Run("rm", "--force", "work").Exits(0)
	fill(o.World, ballast, 0)
	o.Run("gc").Exits(0)
	o.Run("audit", "--all").Exits(0)
	t.Logf("a full disk halted the run %d times, among %d calls", halted, o.calls.Load())
}

func TestAFullDiskIsNamedWhereGitDoesNotSayWhyItFailed(t *testing.T) {
	if !rig.Alone(t, `mkdir disk; mount -t tmpfs -o size=12m small disk; export TMPDIR=$PWD/disk`) {
		return
	}
	w := rig.NewRepo(t, nil)
	release := holdGit(w, "update-ref")
	run := w.Start("up", "--", "sh", "-c", "echo kept >work")
	rig.Await(t, "the branch is about to be written", func() bool { return w.Exists("../reached") })
	fill(w, w.Root+"/ballast", 0)
	release()
	run.Wait().Says("its branch could not be written", "has next to no space left")
	w.Must(os.Remove(w.Root + "/ballast"))
	w.Run("diff").Exits(0)
	w.Git("cat-file", "-e", "sbx/shell-wip:work")
}

func TestSoakAClockThatJumps(t *testing.T) {
	t.Parallel()
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	o, random := newOrdeal(t), soakRandom(0)
	jumps := []time.Duration{time.Hour, -time.Hour, 2 * day, -2 * day, 9 * day, -9 * day, 20 * year, -20 * year}
	random.Shuffle(len(jumps), func(i, j int) { jumps[i], jumps[j] = jumps[j], jumps[i] })
	o.ShiftClock(0)
	run := o.start()
	for i, jump := range jumps {
		o.awaitCalls(2, run)
		o.ShiftClock(jump)
		o.awaitCalls(2, run)
		// A new container makes a new connection, and so judges the proxy's certificate by the new date.
		for _, pid := range rig.InitsOf(run.Process.Pid) {
			o.Must(syscall.Kill(pid, syscall.SIGKILL))
		}
		if o.awaitCalls(3, run); run.Ended() {
			t.Fatalf("a jump to %s ended the run:\n%s", jump, run.Output())
		}
		if i == len(jumps)/2 {
			o.Run("stop").Exits(0)
			run.Wait().Exits(3)
			o.ShiftClock(0)
			run = o.start()
		}
	}
	o.Must(run.Process.Kill())
	run.Wait()
	o.ShiftClock(0)
	o.Holds(o.Run("log", "--json").Stdout, time.Now().Add(20*year).Format(`"time":"2006-`), time.Now().Add(-20*year).Format(`"time":"2006-`))
	o.finish()

	w := rig.New(t, nil)
	for i, name := range []string{"first", "second", "third"} { // each begins a day before the last
		w.ShiftClock(-time.Duration(i) * day)
		w.Run("up", "--name", name, "--", "sh", "-c", "echo "+name+" >>~/runs").Exits(0)
	}
	w.Shell("cat ~/runs").Prints("first\nsecond\nthird\n")
}

func raw(body string, header ...string) rig.Reply {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		_, _ = io.WriteString(w, body) // sbx may have had enough
	}
}

func TestSoakAModelThatHangsOrSendsRubbish(t *testing.T) {
	t.Parallel()
	o, random := newOrdeal(t), soakRandom(0)
	noise := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{byte(*soakSeed)}).Read(noise) // it cannot fail
	const action = `"choices":[{"message":{"content":"{\"tool\":\"run\",\"cmd\":\"true\"}"}}]`
	rubbish := map[string]rig.Reply{
		"noise":              raw(string(noise)),
		"nothing":            raw(""),
		"a page":             raw("<html>\x1b[2JSign in</html>", "Content-Type", "text/html"),
		"half a reply":       raw(`{"choices":[{"mess`, "Content-Length", "900"),
		"false gzip":         raw(string(noise), "Content-Encoding", "gzip"),
		"a false stream":     raw("data: "+string(noise)+"\n\n", "Content-Type", "text/event-stream"),
		"other types":        raw(`{"choices":7,"usage":"none"}`),
		"deep nesting":       raw(strings.Repeat(`{"usage":[`, 100_000)),
		"negative usage":     raw(`{` + action + `,"usage":{"prompt_tokens":-9,"completion_tokens":-9000}}`),
		"empty usage":        raw(`{` + action + `,"usage":{}}`),
		"noise as the text":  rig.Say("\x1b[2J" + string(noise)),
		"an unknown tool":    rig.Do("\x1b[2Jlaunch", "cmd", 7),
		"a command with NUL": rig.Sh("echo \x00"),
		"a huge text":        rig.Say(strings.Repeat("{", 5<<20)),
		"no reply":           func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"no end": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.CopyN(w, rand.NewChaCha8([32]byte{}), 1<<30) // sbx hangs up long before
		},
	}
	names := slices.Sorted(maps.Keys(rubbish))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	once := func(reply rig.Reply) {
		next := o.calls.Load() + 2
		o.answer(func(call int64) rig.Reply { return map[int64]rig.Reply{next: reply, next + 1: rig.Done()}[call] })
	}
	for _, name := range names {
		once(rubbish[name])
		ended := o.start().Wait().Omits("\x1b", "goroutine ")
		if t.Logf("%s: exit %d", name, ended.Status); ended.Status != 0 {
			ended.Exits(1).Says("model")
		}
		o.requireNothingLost()
	}

	silent, stalled := rig.Hang(), func(w http.ResponseWriter, r *http.Request) {
		raw(`{"choices":`)(w, r)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	for _, hang := range []rig.Reply{silent, stalled} {
		once(hang)
		until, run := o.calls.Load()+2, o.start()
		rig.Await(t, "the model hangs", func() bool { return o.calls.Load() == until })
		o.Write(rig.Files{".agent/STOP": ""})
		run.Wait().Exits(3)
		o.Must(os.Remove(o.Path(".agent/STOP")))
		o.requireNothingLost()
	}
	o.finish()
}
