package runner

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/runner/briefing"
)

// terms returns what the supervisor takes up the run under, for the record.
func (s *supervisor) terms() *record.Terms {
	budget := s.settings.Budget
	terms := &record.Terms{USD: budget.USD, DailyUSD: budget.DailyUSD, Tokens: int64(budget.Tokens), Steps: budget.Steps}
	if s.looping {
		terms.Agent = s.flags.Agent
	}
	// The supervisor's own settings have lost the models that it does not use.
	if c, err := s.Project.triedSettings(s.withItsImage(s.flags)); err == nil {
		terms.Setup, _ = setupOf(c) // with none, no trial counts for the run
	}
	return terms
}

// triedSettings returns the settings for which a trial counts: those of the files, and of the flags
// that shape a container. The budget is left out, since raising it is the usual way to go on.
func (p *Project) triedSettings(f Flags) (config.Config, error) {
	loaded, err := p.settings(Flags{Config: f.Config, Mode: f.Mode, Engine: f.Engine})
	c := loaded.Config
	if c.Budget = (config.Budget{}); f.Image != "" {
		c.Image = f.Image
	}
	if c.Engine == config.Native {
		c.Engine = ""
	}
	if c.Image == config.HostImage {
		c.Image = ""
	}
	return c, err
}

func setupOf(c config.Config) (record.Setup, error) {
	settings, err := json.Marshal(c)
	if err != nil {
		return record.Setup{}, err
	}
	build, err := buildDigest()
	return record.Setup{Build: build, Settings: fmt.Sprintf("%.16x", sha256.Sum256(settings))}, err
}

// buildDigest names this program by the linker's id of its content, or where it has none by all of it.
func buildDigest() (string, error) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return "", err
	}
	defer file.Close()
	program, err := elf.NewFile(file)
	if err != nil {
		return "", err
	}
	var content io.Reader = file
	if id := program.Section(".note.go.buildid"); id != nil && id.Size > 64 {
		content = id.Open()
	}
	sum := sha256.New()
	_, err = io.Copy(sum, content)
	return fmt.Sprintf("%.16x", sum.Sum(nil)), err
}

// recordBriefing says which topics the briefing answers, if there is one.
func (t *task) recordBriefing() error {
	if strings.TrimSpace(t.briefing) == "" {
		return nil
	}
	names := func(topics []briefing.Topic) (names []string) {
		for _, topic := range topics {
			names = append(names, string(topic))
		}
		return names
	}
	b := &record.Briefing{Answered: names(briefing.Answered(t.briefing)), Open: names(briefing.Missing(t.briefing))}
	text := fmt.Sprintf("BRIEFING.md answers %d of its %d topics", len(b.Answered), len(briefing.Topics()))
	_, err := t.record.Append(record.Entry{Kind: record.KindBriefing, Text: text, Briefing: b})
	return err
}
