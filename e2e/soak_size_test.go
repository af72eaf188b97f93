package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"sbx/e2e/rig"
)

// A gauge is a figure of a run that must not grow with it.
type gauge struct {
	name    string
	read    func(supervisor, init int) int64
	perStep bool  // it is a running total
	slack   int64 // beside a half, for a total
}

func descriptors(pid int) int64 {
	if open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)); err == nil {
		return int64(len(open))
	}
	return rig.Figure(pid, "status", "FDSize") // init shows only the size of its table
}

var gauges = []gauge{
	{name: "the supervisor's own memory at work, KiB", slack: 48 << 10, read: func(s, _ int) int64 { return rig.Figure(s, "status", "RssAnon") }},
	{name: "init's own memory, KiB", slack: 4 << 10, read: func(_, i int) int64 { return rig.Figure(i, "status", "RssAnon") }},
	{name: "the supervisor's descriptors", slack: 4, read: func(s, _ int) int64 { return descriptors(s) }},
	{name: "init's descriptors", slack: 4, read: func(_, i int) int64 { return descriptors(i) }},
	{name: "threads", slack: 12, read: func(s, i int) int64 { return rig.Figure(s, "status", "Threads") + rig.Figure(i, "status", "Threads") }},
	{name: "reads and writes a step", perStep: true, read: func(s, _ int) int64 { return rig.Figure(s, "io", "syscr") + rig.Figure(s, "io", "syscw") }},
	{name: "bytes read and written a step", perStep: true, read: func(s, _ int) int64 { return rig.Figure(s, "io", "rchar") + rig.Figure(s, "io", "wchar") }},
}

// memoryAtRest waits until a supervisor that has work behind it has given back what it can. At work, buffers hide a small leak.
func memoryAtRest(pid int) int64 {
	busy := rig.Figure(pid, "status", "RssFile")
	for began := time.Now(); rig.Figure(pid, "status", "RssFile") > busy*3/4 && time.Since(began) < rig.Patience/2; {
		time.Sleep(10 * time.Millisecond)
	}
	return rig.Figure(pid, "status", "RssAnon")
}

// It is not parallel, so that its step times mean something.
func TestSoakALongRunStaysFlat(t *testing.T) {
	const probes = 40
	type probe struct {
		at      time.Time
		figures []int64
	}
	w, every := rig.NewRepo(t, sourceFiles()), max(*soakSteps/probes, 1)
	var supervisor atomic.Int64
	calls, taken, rested := 0, make(chan probe, *soakSteps+2), make(chan int64, 2)
	model := w.UseModel(centsACall+"[budget]\nusd = 1e5\ndaily_usd = 1e5\nsteps = 1000000\n", func(reply http.ResponseWriter, r *http.Request) {
		if calls++; calls%every == 0 {
			p, pid := probe{at: time.Now()}, int(supervisor.Load())
			for _, g := range gauges {
				p.figures = append(p.figures, g.read(pid, rig.InitsOf(pid)[0]))
			}
			taken <- p
		}
		if calls == *soakSteps/4 || calls == *soakSteps {
			rested <- memoryAtRest(int(supervisor.Load()))
		}
		switch n := calls; {
		case n > *soakSteps:
			rig.Done()(reply, r)
		case n%10 == 0:
			rig.Do("state", "content", fmt.Sprintf("At step %06d.", n))(reply, r)
		case n%10 == 1:
			rig.Do("write", "path", "src/0/0", "content", fmt.Sprint(n))(reply, r)
		case n%10 == 2:
			rig.Sh(fmt.Sprintf("rm -rf src/new*; mkdir src/new%d && echo %[1]d >src/new%[1]d/file", n))(reply, r)
		default:
			rig.Sh(fmt.Sprintf("echo %06d | tee src/1/%d", n, n%10))(reply, r)
		}
	})
	run := w.Start("up", "work")
	supervisor.Store(int64(run.Process.Pid))
	var all []probe
	for len(all) < *soakSteps/every {
		rig.Await(t, "the run goes on", func() bool { return len(taken) > 0 || run.Ended() })
		if len(taken) == 0 {
			t.Fatalf("the run ended early: %.2000s", run.Output()[max(0, len(run.Output())-2000):])
		}
		all = append(all, <-taken)
	}
	run.Wait().Exits(0)

	// Medians of the second quarter and the last: the first is the warm-up, and a merge of packs comes now and then.
	compare := func(figure func(before, now probe) int64) (early, late int64) {
		var figures []int64
		for i := 1; i < len(all); i++ {
			figures = append(figures, figure(all[i-1], all[i]))
		}
		quarter := len(figures) / 4
		median := func(some []int64) int64 { return slices.Sorted(slices.Values(some))[len(some)/2] }
		return median(figures[quarter : 2*quarter]), median(figures[3*quarter:])
	}
	for i, g := range gauges {
		early, late := compare(func(before, now probe) int64 {
			if g.perStep {
				return (now.figures[i] - before.figures[i]) / int64(every)
			}
			return now.figures[i]
		})
		if t.Logf("%s: %d early, %d late", g.name, early, late); early == 0 || !g.perStep && late > early+g.slack || g.perStep && late > early*3/2 {
			t.Errorf("%s did not stay flat", g.name)
		}
	}
	early, late := <-rested, <-rested
	if t.Logf("the supervisor's own memory at rest, KiB: %d early, %d late", early, late); late > early+5<<10 {
		t.Error("the supervisor's memory did not stay flat")
	}
	early, late = compare(func(before, now probe) int64 { return int64(now.at.Sub(before.at)) / int64(every) })
	// A machine's own speed drifts by up to a half, and a short run shows little but that.
	if t.Logf("a step: %s early, %s late", time.Duration(early), time.Duration(late)); *soakSteps >= 10_000 && late > 2*early {
		t.Error("a step's time did not stay flat")
	}
	sent := model.Calls()
	w.Equal("the last prompt is no longer than twice an early one", len(sent[len(sent)-1].Body) < 2*len(sent[min(30, *soakSteps)].Body), true)
	w.Equal("the spend", micros(w.Status().Spent), len(sent)*100_000)
	w.Equal("the steps", w.Status().Step, *soakSteps+1)
	w.Run("audit").Exits(0)
	requireNothingLeft(w)
}

func TestSoakManySandboxesShareOneDailyCap(t *testing.T) {
	t.Parallel()
	w, random, count := rig.New(t, nil), soakRandom(0), *soakSandboxes
	limit, together := int64(count)*6, make(chan struct{})
	var calls atomic.Int64
	w.UseModel(centsACall+fmt.Sprintf("[budget]\ndaily_usd = %g\n", float64(limit)/10), func(reply http.ResponseWriter, r *http.Request) {
		call := calls.Add(1)
		if call == int64(count) {
			close(together)
		}
		select {
		case <-together:
			rig.Sh(fmt.Sprint("echo ", call, " >>steps"))(reply, r)
		case <-r.Context().Done():
		}
	})
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < rig.Patience {
		time.Sleep(left) // a new day has a new cap
	}
	var places [][]string
	var runs []*rig.Process
	for i := range count {
		project := fmt.Sprint("../project", i%5) // so that some share a store too
		w.Write(rig.Files{project + "/steps": ""})
		places = append(places, []string{"-C", project, "--name", fmt.Sprint("run", i)})
		runs = append(runs, w.Start(append([]string{"up", "work"}, places[i]...)...))
	}
	rig.Await(t, "all are up at once", func() bool { return calls.Load() >= int64(count) || slices.ContainsFunc(runs, (*rig.Process).Ended) })
	killed := int64(0)
	for i := 0; i < count; i += 5 {
		if awaitAnyMoment(random, &calls, runs[i]); runs[i].Process.Kill() == nil {
			killed++
			runs[i].Wait()
			runs[i] = w.Start(append([]string{"up"}, places[i]...)...)
		}
	}
	var charged int64
	for i, run := range runs {
		run.Wait().Exits(4).Says("the daily budget")
		status := w.Status(places[i]...)
		w.Equal("reserved at the end", status.Reserved, 0)
		charged += micros(status.Spent) / 100_000
		w.Run(append([]string{"audit"}, places[i]...)...).Exits(0)
	}
	requireNothingLeft(w)
	billed := calls.Load()
	if t.Logf("under a cap of %d calls, with %d kills, the provider billed %d and sbx charged %d", limit, killed, billed, charged); billed > charged || charged > limit || billed < limit-killed {
		t.Fail()
	}
}
