package chain

import (
	"fmt"
	"strings"

	"sbx/runner/plan"
)

// Prompt tells the model what a stage is to write, and the form in which sbx reads it.
func (p Project) Prompt(s Stage) string {
	return fmt.Sprintf("You are setting up a project, one stage at a time. This stage is the %s; earlier ones are in plan/ and decisions/.\n\n%s\n\n"+
		"Invent nothing that is the person's to say. To ask them, write your questions as a list in %s and say that you are done: "+
		"you go on once they have answered. Ask as often as you need.", s, p.orders(s), QuestionsFile)
}

func (p Project) orders(s Stage) string {
	switch s {
	case Brief:
		return "Interview the person until you know who it is for, what it must do, what it must not, and what limits the choice of tools. Then write " +
			BriefFile + " with these sections: " + strings.Join(briefSections(), ", ") + ". Write the goals as table rows: `| G1 | the goal |`."
	case Decisions:
		return "Decide the stack, and whatever else could well go another way. Write each as decisions/D0001-short-title.md, in this form:\n" +
			"---\nid: D0001\nstatus: accepted\ndoor: two-way\nserves: [G1]\nrevisit: when to look again\n---\n# Title\n" +
			"## Options\n- two or more\n## Evidence\n- Measured: what you ran, and saw\n- Source: what you read\n" +
			"The ids that it serves are in PROJECT.md, or else in the brief. One that is hard to undo has `door: one-way`, three options, " +
			"an item under `## Exit`, and as `approved_by` the id of the person's answer, which must begin with yes, to a question that names the decision's id."
	case Design:
		return "Write " + DesignFile + ", or work the person's answers into it. Its `##` sections are exactly: " + spellSectionMap() + ". " +
			"Number subsections as 3.1, cite them as §3.1, and cite each accepted decision by its id.\n" +
			"The glossary is a table: term | meaning | words to avoid | name in the code. Use none of the words to avoid.\n" +
			"Whatever you cannot know goes in the last section, as rows such as `| U1 | the question | blocking |`, or `deferrable` if the rest can be planned without it. " +
			"sbx asks the person about each blocking one. Mark it `answered` once their answer is in the design, or `deferrable` if they said defer. Remove no row."
	case Scaffolding:
		return "Build the smallest skeleton of the design that runs, with a test, and one command that checks the whole project from a fresh copy. Build no feature.\n" +
			"Write " + ScaffoldFile + ` as {"check": COMMAND, "file": PATH, "old": TEXT, "new": TEXT}. ` +
			"The check must pass, and must fail when sbx puts new in the place of old in that file, which is the product's and no test."
	case Roadmap:
		return p.sources() + " Write " + RoadmapFile + " as one table of the phases, in order: id | title | what the person looks at in its gate | sources. " +
			"Sources are paths with commas between them, each with a #section if you can. Add nothing that they do not call for."
	case Tasks:
		return p.taskOrders()
	}
	return fmt.Sprintf(`Write the key "harness" of the object in %s, and no other. Size it to the tasks that are there, or that you expect:`+"\n- %s\n- %s\n- %s\n"+
		`The smallest is {"harness": {}}. The others have "roles": [{"name", "tools", "prompt"}], where tools are of %q, and a prompt names this project's own commands and paths. `+
		`They may have "gates": [{"name", "paths", "command", "review"}], but only for what the project has and the plan will change, and must have one for migrations.`,
		plan.CatalogFile, small, medium, large, plan.Tools())
}

func (p Project) sources() string {
	return "The approved documents, which you must read, are: " + strings.Join(p.Sources, ", ") + "."
}

func (p Project) taskOrders() string {
	scaffold, _ := p.Scaffold()
	grounds := fmt.Sprintf("Cite the design as %s#3.1, use its glossary's terms, and plan nothing that it leaves unspecified. Each validation includes `%s`.", DesignFile, scaffold.Check)
	if len(p.Sources) > 0 {
		grounds = p.sources() + " Cite only those, as PATH#section. The phases are those of " + RoadmapFile + "."
	}
	return "Add the plan to " + plan.CatalogFile + `, and keep its "harness" as it is. "phases" is a list of {"id", "title", "gate"}. "tasks" is a list of small ones, each like:` + "\n" +
		`{"id": "T1", "title": "…", "phase": "P1", "type": "code", "difficulty": "easy", "dependencies": [], "authority": ["PATH#section"], "allowed_paths": ["src/", "tests/"], ` +
		`"forbidden_paths": [], "deliverable": "…", "acceptance": ["what holds (` + "`COMMAND`" + `)"], "validation": ["COMMAND"], "stop": "what is left to later tasks"}` + "\n" +
		"Each criterion names, in backticks, the command of its validation that tests it. " + grounds
}
