package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/internal/program"
	"sbx/runner"
)

// maxDiff bounds the diff that is kept for scrolling.
const maxDiff = 4 << 20

// steer takes the keys that act on a run. Whatever changes one is asked about first.
func (v *view) steer(key string) {
	f := v.open
	if picked, found := v.pick(func(r row) bool { return r.run != nil }); found {
		f = picked.run
	}
	switch {
	case f == nil:
	case key == "s":
		v.prompt = &prompt{label: "Stop run " + f.run.Name + "? [y/N]", oneKey: true, accept: func(string) action { return stop(f.run) }}
	case v.open == nil && key == keyEnter:
		v.open, v.cursor = f, ""
	case v.open == nil:
	case key == "a":
		picked, _ := v.pick(func(r row) bool { return r.refusal != nil })
		v.prompt = &prompt{label: "Allow for this run:", accept: func(rule string) action { return allow(f.run, rule) }}
		if picked.refusal != nil {
			if v.prompt.text = picked.refusal.rule; picked.refusal.rule == "" {
				v.prompt, v.told = nil, span{yellow, picked.refusal.Reason}
			}
		}
	case key == "o":
		picked, found := v.pick(func(r row) bool { return r.choice != nil })
		if !found {
			v.told = span{yellow, "the agent has made no choice yet"}
			return
		}
		id := picked.choice.ID
		v.prompt = &prompt{label: "Override " + id + " with:", accept: func(text string) action { return override(f.run, id, text) }}
	case key == "d" || key == keyEnter:
		picked, found := v.pick(func(r row) bool { return r.step != nil && (r.step.Changed || r.id == v.cursor) })
		if !found {
			v.told = span{yellow, "no step has changed a file yet"}
			return
		}
		v.do(diff(f.run, picked.step.Number))
	}
}

func tell(err error, format string, args ...any) func(*view) {
	if err != nil {
		return func(v *view) { v.told = span{red, program.Reword(err.Error())} }
	}
	return func(v *view) { v.told = styled(green, format, args...) }
}

func stop(r *runner.Run) action {
	return func() func(*view) {
		stopped, err := r.Stop()
		return tell(err, "%s", map[bool]string{true: program.Sprintf("stopped; `sbx up --name %s` resumes it", r.Name), false: "it was not running"}[stopped.WasRunning])
	}
}

func allow(r *runner.Run, rule string) action {
	return func() func(*view) {
		grant, err := runner.NewGrant(config.AllowList, []string{rule})
		var done runner.Steered
		if err == nil {
			done, err = r.Project.Grant(context.Background(), r.Name, grant, runner.Console{Say: func(string) {}})
		}
		return tell(err, "%s", strings.Join(append([]string{grant.Done()}, done.Caveats...), ", but "))
	}
}

func override(r *runner.Run, id, text string) action {
	return func() func(*view) {
		_, err := r.Override(id, text)
		return tell(err, "%s is overridden from the next prompt on", id)
	}
}

func diff(r *runner.Run, step int) action {
	return func() func(*view) {
		var patch bounded
		options, err := r.Settle(context.Background(), runner.Console{Say: func(string) {}})
		if err == nil {
			err = checkpoint.Diff(context.Background(), options, checkpoint.DiffRequest{From: fmt.Sprint(step - 1), To: fmt.Sprint(step)}, &patch)
		}
		if patch.full {
			patch.kept.WriteString(program.Sprintf("\nThe rest is left out: `sbx diff %d %d --name %s` has it all.", step-1, step, r.Name))
		} else if err != nil || patch.kept.Len() == 0 {
			return tell(err, "step %d changed no file that git would keep", step)
		}
		lines := []line{{styled(bold, "Step %d", step)}}
		for text := range strings.Lines(patch.kept.String()) {
			lines = append(lines, line{{map[byte]style{'+': green, '-': red, '@': cyan, 'd': bold}[text[0]], strings.TrimSuffix(text, "\n")}})
		}
		return func(v *view) { v.pager = &pager{lines: lines} }
	}
}

type bounded struct {
	kept bytes.Buffer
	full bool
}

func (b *bounded) Write(data []byte) (int, error) {
	if b.full = b.kept.Len() > maxDiff; b.full {
		return 0, errors.New("the diff is too long")
	}
	return b.kept.Write(data)
}
