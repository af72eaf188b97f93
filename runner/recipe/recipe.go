// Package recipe reads what the setting image leads to, and picks the files that a build may copy.
package recipe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint/rules"
	"sbx/images"
	"sbx/images/build"
	"sbx/images/devcontainer"
	"sbx/images/layer"
	"sbx/images/oci"
	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/internal/render"
)

const maxRecipe = 1 << 20

// A Project is the folder whose files may name an image.
type Project struct {
	Path    string
	KeptOut rules.Patterns // what no build may read
}

// A Recipe is what the setting image leads to, read once. One of Reference, Archive and Dockerfile is set.
type Recipe struct {
	Reference    string
	Engine       config.Engine // whose store has the reference, if no registry is meant
	Archive, Tag string
	Dockerfile   *build.Dockerfile
	Context      string
	Devcontainer *devcontainer.File

	Files   []string // those that were read, the Dockerfile last
	Content string   // changes when what they say does
	// Bases name the images that it starts from. A file in the project can be changed by an
	// agent or come with a clone, so those that such a file names need the person's approval.
	Bases     []string
	InProject bool
}

// Read follows a setting.
func (p Project) Read(setting string) (r *Recipe, err error) {
	r = &Recipe{}
	if engine, name := inEngine(setting); engine != "" {
		return &Recipe{Engine: engine, Reference: name}, nil
	}
	if !filepath.IsAbs(setting) {
		r.Reference = setting
		return r, r.addBases(setting)
	}
	path := setting
	for at := len(path); !paths.Exists(path); { // the rest names one image in an archive
		if at = strings.LastIndex(setting[:at], ":"); at < 0 {
			return nil, fmt.Errorf(`%s does not exist: name another image, or "host", with --image or in sbx.toml`, setting)
		}
		path, r.Tag = setting[:at], setting[at+1:]
	}
	if path, err = p.recipeFile(r, path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	name := filepath.Base(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir() && paths.Exists(path+"/devcontainer.json"):
		return p.Read(path + "/devcontainer.json")
	case info.IsDir():
		r.useArchive(path, path+"/index.json", path+"/manifest.json")
	case strings.HasSuffix(name, ".json"):
		err = p.readDevcontainer(r, path)
	case strings.Contains(strings.ToLower(name), "dockerfile") || strings.Contains(name, "Containerfile"):
		if r.Context = filepath.Dir(path); r.InProject {
			r.Context = p.Path
		}
		err = r.readDockerfile(path, "", nil)
	default:
		r.useArchive(path, path)
	}
	return r, err
}

// recipeFile returns the real path of a file or folder that r needs, if it may be read.
func (p Project) recipeFile(r *Recipe, path string) (string, error) {
	found := paths.WithoutLinks(path)
	if r.InProject = r.InProject || config.InProject(p.Path, path); !r.InProject {
		return found, nil
	}
	if !paths.Within(found, p.Path) {
		return "", fmt.Errorf("%s leads out of the project, and a file in the project may not bring in your other files", path)
	}
	if found != p.Path && p.KeptOut.Covers(found[len(p.Path)+1:], false) {
		return "", fmt.Errorf("%s is hidden or confidential, so no image is made from it", path)
	}
	return found, nil
}

func (r *Recipe) useArchive(path string, files ...string) {
	r.Archive, r.Files, r.Content = path, files, images.Stamp(files...)
	r.Bases = []string{fmt.Sprintf("%s as it is now (%.12s)", path, r.Content)}
}

func (r *Recipe) addBases(references ...string) error {
	for _, text := range references {
		ref, err := oci.ParseReference(text)
		if err != nil {
			return err
		}
		if !slices.Contains(r.Bases, ref.Name()) {
			r.Bases = append(r.Bases, ref.Name())
		}
	}
	return nil
}

func (r *Recipe) read(path string) (string, error) {
	// The folder is no more trusted than the file, so no link is followed from here on.
	e, err := layer.View{Layers: []string{"/"}}.FindLink(path)
	if err != nil {
		return "", err
	} else if "/"+e.Path != path || e.Info != nil && e.Info.Size() > maxRecipe {
		return "", fmt.Errorf("%s has moved, or is larger than the limit of %s", path, render.Size(maxRecipe))
	}
	saved, err := e.Text()
	if err != nil {
		return "", err
	}
	text, err := config.DecodeText([]byte(saved))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	r.Files, r.Content = append(r.Files, path), images.Key(r.Content, text)
	return text, nil
}

func (r *Recipe) readDockerfile(path, target string, args map[string]string) error {
	text, err := r.read(path)
	if err != nil {
		return err
	}
	if r.Dockerfile, err = build.Parse(path, text, target, args); err != nil {
		return err
	}
	return r.addBases(r.Dockerfile.Bases()...)
}

func (p Project) readDevcontainer(r *Recipe, path string) error {
	text, err := r.read(path)
	if err != nil {
		return err
	}
	if r.Devcontainer, err = devcontainer.Parse(text, p.Path); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	asked := r.Devcontainer.Build
	if asked.Dockerfile == "" {
		r.Reference = r.Devcontainer.Image
		return r.addBases(r.Reference)
	}
	for _, name := range []*string{&asked.Dockerfile, &asked.Context} {
		if !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
		if *name, err = p.recipeFile(r, *name); err != nil {
			return err
		}
	}
	r.Context = asked.Context
	return r.readDockerfile(asked.Dockerfile, asked.Target, asked.Args)
}

// inEngine returns the engine in whose store the setting names an image, if it does.
func inEngine(setting string) (engine config.Engine, name string) {
	prefix, name, _ := strings.Cut(setting, ":")
	return map[string]config.Engine{"docker-daemon": config.Docker, "containerd": config.Containerd}[prefix], name
}
