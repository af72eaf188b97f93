package agents

import (
	"encoding/json"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/runner/step"
)

// Within reports whether a use needs no tool but those that a role may have, by the loop's names for them.
// One that sbx does not know could do anything, and so needs what a command does.
func (u Use) Within(may func(tool string) bool) bool {
	name := strings.ToLower(u.Tool)
	switch name {
	// These keep notes, or start a sub-agent whose replies pass here too.
	case "todowrite", "todoread", "write_todos", "update_plan", "update_topic", "taskcreate", "taskupdate", "tasklist", "taskget", "task", "agent", "toolsearch":
		return true
	case "apply_patch": // some have no other way to write
		return may(string(step.Edit)) || may(string(step.Write))
	case "multiedit", "notebookedit":
		return may(string(step.Edit))
	case "read_many_files", "view_image":
		return may(string(step.Read))
	}
	kind := kindOf(name)
	if kind != step.Run && kind != Other {
		return may(string(kind))
	}
	if may(string(step.Run)) {
		return true
	}
	commands := plainCommands(u.command())
	return kind == step.Run && commands != nil && !slices.ContainsFunc(commands, func(words []string) bool {
		tool := looksAs(words)
		return tool == "" || !may(string(tool))
	})
}

// Advice says how to look at files, for an agent that has only its shell for that.
func (u Use) Advice() string {
	const plain = "Without run, a command may only be cat, head, tail, nl, wc, ls or sed -n 'N,Mp' to read, and grep or rg to search, with no variables, globs or redirection."
	switch {
	case u.Tool == "exec":
		return plain + ` Call it with just this: text(await tools.exec_command({cmd: "COMMAND"}))`
	case kindOf(u.Tool) == step.Run:
		return plain
	}
	return ""
}

// Refused is the Deed of a use that never reached the agent.
func (u Use) Refused(why string) Deed {
	return Deed{Tool: kindOf(u.Tool), Subject: subjectOf(u.Tool, u.Input), Input: u.Input, Result: why, Failed: true}
}

// oneCall is the only program for a tool that takes JavaScript of which sbx can tell what it does.
var oneCall = lazy.Regexp(`^\s*text\(await tools\.exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\]|\\.)*")\s*\}\)\);?\s*$`)

// command returns what a shell tool is to run, or "" if that is not plain.
func (u Use) command() (text string) {
	var arguments map[string]any
	if call := oneCall().FindStringSubmatch(u.Input); call != nil {
		_ = json.Unmarshal([]byte(call[1]), &text) // else it stays empty
	} else if json.Unmarshal([]byte(u.Input), &arguments) == nil && arguments["shell"] == nil && (arguments["cmd"] == nil) != (arguments["command"] == nil) {
		text = field(arguments, "cmd") + field(arguments, "command")
	}
	return text
}

var (
	plainWord = lazy.Regexp(`^ *(?:(\||&&|;)|('[^']*'|"[^"$` + "`" + `\\]*"|[\pL\pN_./:,=+@%-]+)(?: +|$|(\||&&|;)))`)
	lineRange = lazy.Regexp(`^\d+(,(\d+|\$))?p$`)
)

// plainCommands splits a line into the words of its commands. It is nil if the shell would do more with the line than that.
func plainCommands(line string) [][]string {
	commands := [][]string{nil}
	for line = strings.TrimSpace(line); line != ""; {
		found := plainWord().FindStringSubmatch(line)
		if found == nil {
			return nil
		}
		if word := found[2]; word != "" {
			commands[len(commands)-1] = append(commands[len(commands)-1], strings.Trim(word, `'"`))
		}
		if line = line[len(found[0]):]; found[1]+found[3] != "" {
			commands = append(commands, nil)
		}
	}
	return commands
}

// looksAs returns the tool whose work a command does, if it can only look at files.
func looksAs(words []string) step.Tool {
	if len(words) == 0 {
		return ""
	}
	has := func(args []string, prefix string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
	}
	switch name, args := words[0], words[1:]; {
	case slices.Contains([]string{"cat", "head", "tail", "nl", "wc", "ls", "pwd"}, name),
		name == "sed" && len(args) >= 2 && args[0] == "-n" && lineRange().MatchString(args[1]) && !has(args[2:], "-"):
		return step.Read
	case name == "grep", name == "rg" && !has(args, "--pre") && !has(args, "--hostname-bin"):
		return step.Search
	}
	return ""
}
