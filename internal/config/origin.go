package config

import (
	"path/filepath"
	"slices"
	"strconv"
)

// Origin says where the entry of list that is reports true for was written, as FILE:LINE or in
// words, or returns "". It only explains, so it passes over whatever it cannot read.
func Origin(sources Sources, list RuleList, is func(entry string) bool) string {
	in := func(path, text string) string {
		f, _ := parse(sources, path, text, nil)
		at := slices.IndexFunc(*f.Network.Rules(list), is)
		if at < 0 {
			return ""
		}
		return path + ":" + strconv.Itoa(lineOf(text, child(child(child("", "network"), string(list)), strconv.Itoa(at))))
	}
	path := sources.File
	if path == "" {
		path = filepath.Join(sources.Project, projectFile)
	}
	var present, approved string
	if name, inside := nameInProject(sources.Project, path); inside {
		path = filepath.Join(sources.Project, name)
		present, _ = ReadBelow(sources.Project, name)
		approvals, _ := readApprovals(sources)
		approved = approvals.Files[path]
	} else {
		present, _ = ReadText(path, maxFile)
		approved = present
	}
	// Until it is approved, the file can only deny.
	if where := in(path, present); where != "" && (present == approved || list == DenyList) {
		return where
	}
	var answer savedAnswer
	if found, _ := readSaved(sources, answerName, &answer); found && list == AllowList && slices.ContainsFunc(answer.Presets, is) {
		return "your saved answer to the first question"
	}
	personal, _ := ReadText(sources.Personal, maxFile)
	if where := in(sources.Personal, personal); where != "" {
		return where
	}
	if in(path, approved) != "" {
		return path + " as it was last approved"
	}
	return ""
}
