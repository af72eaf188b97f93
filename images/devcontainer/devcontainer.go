// Package devcontainer reads what a devcontainer.json says of the inside of its container.
package devcontainer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/lazy"
	"sbx/internal/render"
)

// A File is one devcontainer.json. Its paths are as written, from its own folder.
type File struct {
	Image string
	Build struct {
		Dockerfile, Context, Target string
		Args                        map[string]string
	}
	Dockerfile, Context       string // the older place of these two
	ContainerEnv, RemoteEnv   map[string]*string
	ContainerUser, RemoteUser string

	Ignored []string `json:"-"` // what it asks for that is never obeyed
	setup   []string
	project string
	copied  int // bytes of the container's variables
}

// notObeyed are the keys that reach outside the container, or that need Docker or an editor.
var notObeyed = []string{
	"initializeCommand", "mounts", "workspaceMount", "workspaceFolder", "runArgs", "privileged", "capAdd", "securityOpt",
	"appPort", "forwardPorts", "features", "secrets", "postAttachCommand",
}

// Parse reads the file's text, with its comments and trailing commas, for the project at that path.
func Parse(text, project string) (*File, error) {
	const mostBrackets = 10_000 // the parser sets no bound on nesting
	if strings.Count(text, "[")+strings.Count(text, "{") > mostBrackets {
		return nil, fmt.Errorf("it has more than %d brackets: shorten it", mostBrackets)
	}
	data, err := hujson.Standardize([]byte(text + "\n"))
	f := &File{project: project}
	var keys map[string]any
	if err == nil {
		err = cmp.Or(json.Unmarshal(data, &keys), json.Unmarshal(data, f))
	}
	if wrong, found := errors.AsType[*json.UnmarshalTypeError](err); found {
		return nil, fmt.Errorf("%s cannot be of the type %s", cmp.Or(render.Line(wrong.Field, 100), "the whole"), wrong.Value)
	} else if err != nil {
		return nil, fmt.Errorf("not valid JSON: %s", render.Line(strings.TrimPrefix(err.Error(), "hujson: "), 300))
	}
	f.Build.Dockerfile, f.Build.Context = cmp.Or(f.Build.Dockerfile, f.Dockerfile), cmp.Or(f.Build.Context, f.Context, ".")
	if keys["dockerComposeFile"] != nil {
		return nil, errors.New("dockerComposeFile is not supported: set image to the service's own image or Dockerfile")
	} else if f.Image == "" && f.Build.Dockerfile == "" {
		return nil, errors.New("it has neither image nor build.dockerfile: add one")
	}
	for _, key := range notObeyed {
		if keys[key] != nil && !slices.Contains([]string{"false", "[]", "map[]", ""}, fmt.Sprint(keys[key])) {
			f.Ignored = append(f.Ignored, key)
		}
	}
	if build, _ := keys["build"].(map[string]any); build["options"] != nil {
		f.Ignored = append(f.Ignored, "build.options")
	}
	for _, key := range []string{"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand"} {
		if err := f.addSetup(keys[key], true); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	for _, text := range []*string{&f.Image, &f.Build.Dockerfile, &f.Build.Context, &f.Build.Target} {
		*text = f.substitute(*text, nil)
	}
	for name, value := range f.Build.Args {
		f.Build.Args[name] = f.substitute(value, nil)
	}
	return f, nil
}

func (f *File) addSetup(command any, mayNest bool) (err error) {
	switch command := command.(type) {
	case nil:
	case string:
		if strings.TrimSpace(command) != "" {
			f.setup = append(f.setup, command)
		}
	case []any:
		var words []string
		for _, word := range command {
			words = append(words, render.Shell(fmt.Sprint(word)))
		}
		return f.addSetup(strings.Join(words, " "), false)
	case map[string]any:
		if !mayNest {
			return errors.New("its commands must be strings or lists")
		}
		for _, name := range slices.Sorted(maps.Keys(command)) {
			err = errors.Join(err, f.addSetup(command[name], false))
		}
	default:
		return errors.New("it must be a string, a list or an object")
	}
	return err
}

// Apply returns the variables and the setup command for an image with those variables and that user.
func (f *File) Apply(imageEnv []string, imageUser string) (env []string, setup string) {
	for _, variables := range []map[string]*string{f.ContainerEnv, f.RemoteEnv} {
		visible := slices.Concat(imageEnv, env)
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			if value := variables[name]; value != nil {
				env = append(env, name+"="+f.substitute(*value, visible))
			}
		}
	}
	shell := "/bin/sh -c "
	if user, _, _ := strings.Cut(cmp.Or(f.RemoteUser, f.ContainerUser, imageUser), ":"); user == "" || user == "root" || user == "0" {
		shell = "sudo -E " + shell
	}
	var commands []string
	for _, command := range f.setup {
		commands = append(commands, shell+render.Shell(f.substitute(command, slices.Concat(imageEnv, env))))
	}
	return env, strings.Join(commands, " && ")
}

var variable = lazy.Regexp(`\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}`)

func (f *File) ignore(what string) {
	const mostNamed = 100
	if len(f.Ignored) < mostNamed && !slices.Contains(f.Ignored, what) {
		f.Ignored = append(f.Ignored, what)
	}
}

// substitute fills in the file's variables. None of the person's own is ever read.
func (f *File) substitute(text string, env []string) string {
	return variable().ReplaceAllStringFunc(text, func(whole string) string {
		parts := variable().FindStringSubmatch(whole)
		switch kind, name, fallback := parts[1], parts[2], parts[3]; kind {
		case "localWorkspaceFolder", "containerWorkspaceFolder":
			return f.project
		case "localWorkspaceFolderBasename", "containerWorkspaceFolderBasename":
			return path.Base(f.project)
		case "localEnv", "env":
			f.ignore("${localEnv:" + name + "}")
			return fallback
		case "containerEnv":
			for _, v := range slices.Backward(env) {
				if value, found := strings.CutPrefix(v, name+"="); found {
					if f.copied += len(value); f.copied > 1<<20 {
						f.ignore("${containerEnv} past 1 MiB in all")
						break
					}
					return value
				}
			}
			return fallback
		}
		return whole
	})
}
