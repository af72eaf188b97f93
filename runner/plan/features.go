package plan

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

func (p *Plan) readFeatures(top node) {
	list := top
	if top.kind() == '{' {
		if list = top.object().at("features"); !list.present() {
			top.fail(`write a list of features, or an object with one under "features"`)
		}
	}
	p.readTasks(list, readFeature)
}

func readFeature(n node, number int) Task {
	t := Task{
		ID: cmp.Or(n.at("id").text(), "F"+strconv.Itoa(number)), Deliverable: n.at("description", "descripcion", "descripción").text(),
		Acceptance: n.at("steps", "pasos").texts(), Validation: n.at("check").texts(),
		Dependencies: n.at("dependencies", "depends_on", "dependencias").texts(),
		Difficulty:   n.at("difficulty", "dificultad").difficulty(), priority: rank(n.at("priority", "prioridad").prose()),
		keys: statusKeys{"passes", "evidence", "note"},
	}
	switch english, spanish := n.at("passes").present(), n.at("pasa").present(); {
	case english == spanish:
		n.fail(`a feature needs either "passes" or "pasa", which is false at first`)
	case t.Deliverable == "":
		n.fail(`a feature needs a "description", or "descripcion"`)
	case spanish:
		t.keys = statusKeys{"pasa", "evidencia", "nota"}
	}
	return t
}

// rank reads a priority such as 1, "P1" or "high". With none, a feature comes last.
func rank(priority string) int {
	priority = strings.ToLower(priority)
	if number, err := strconv.Atoi(strings.TrimPrefix(priority, "p")); err == nil {
		return number
	}
	return cmp.Or(map[string]int{"critical": -1, "high": 1, "alta": 1, "medium": 2, "media": 2, "low": 3, "baja": 3}[priority], 1<<30)
}

// Companions are the files that lie beside a feature list.
type Companions struct {
	Init, Progress string
	Smoke          string   // the command that runs Init
	Missing        []string // those that are yet to be written
}

// CompanionsOf finds them for the list in file.
func CompanionsOf(from Source, file string) (c Companions, err error) {
	find := func(names ...string) (string, []byte) {
		for _, name := range names {
			name = path.Join(path.Dir(file), name)
			data, unread := from(name, MaxFile)
			if err = cmp.Or(err, unread); data != nil {
				return name, data
			}
		}
		name := path.Join(path.Dir(file), names[0])
		c.Missing = append(c.Missing, name)
		return name, nil
	}
	var script []byte
	c.Init, script = find("init.sh", "init.ps1")
	c.Progress, _ = find("progress.md", "progress.log")
	switch first, _, _ := strings.Cut(string(script), "\n"); {
	case path.Ext(c.Init) == ".ps1":
		c.Smoke = "pwsh -File " + c.Init
	case strings.HasPrefix(first, "#!") && !strings.Contains(first, "bash"):
		c.Smoke = "sh " + c.Init
	default:
		c.Smoke = "bash " + c.Init
	}
	return c, err
}
