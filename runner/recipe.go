package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	"sbx/internal/record"
	"sbx/internal/render"
)

const (
	maxRecipe = 1 << 20
	basesFile = "approvals/bases.json"
)

// A recipe is what the setting image leads to, read once. One of reference, archive and dockerfile is set.
type recipe struct {
	reference    string
	engine       config.Engine // whose store has the reference, if no registry is meant
	archive, tag string
	dockerfile   *build.Dockerfile
	context      string
	devcontainer *devcontainer.File

	files   []string // those that were read, the Dockerfile last
	content string   // changes when what they say does
	// bases name the images that it starts from. A file in the project can be changed by an
	// agent or come with a clone, so those that such a file names need the person's approval.
	bases     []string
	inProject bool
}

func (p *Project) readRecipe(setting string, c config.Config) (r *recipe, err error) {
	r = &recipe{}
	if engine, name := inEngine(setting); engine != "" {
		return &recipe{engine: engine, reference: name}, nil
	}
	if !filepath.IsAbs(setting) {
		r.reference = setting
		return r, r.addBases(setting)
	}
	path := setting
	for at := len(path); !exists(path); { // the rest names one image in an archive
		if at = strings.LastIndex(setting[:at], ":"); at < 0 {
			return nil, fmt.Errorf(`%s does not exist: name another image, or "host", with --image or in sbx.toml`, setting)
		}
		path, r.tag = setting[:at], setting[at+1:]
	}
	if path, err = p.recipeFile(r, path, c); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	name := filepath.Base(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir() && exists(path+"/devcontainer.json"):
		return p.readRecipe(path+"/devcontainer.json", c)
	case info.IsDir():
		r.useArchive(path, path+"/index.json", path+"/manifest.json")
	case strings.HasSuffix(name, ".json"):
		err = p.readDevcontainer(r, path, c)
	case strings.Contains(strings.ToLower(name), "dockerfile") || strings.Contains(name, "Containerfile"):
		if r.context = filepath.Dir(path); r.inProject {
			r.context = p.Path
		}
		err = r.readDockerfile(path, "", nil)
	default:
		r.useArchive(path, path)
	}
	return r, err
}

// recipeFile returns the real path of a file or folder that r needs, if it may be read.
func (p *Project) recipeFile(r *recipe, path string, c config.Config) (string, error) {
	found := withoutLinks(path)
	if r.inProject = r.inProject || config.InProject(p.Path, path); !r.inProject {
		return found, nil
	}
	if !paths.Within(found, p.Path) {
		return "", fmt.Errorf("%s leads out of the project, and a file in the project may not bring in your other files", path)
	}
	if found != p.Path && keptOut(c).Covers(found[len(p.Path)+1:], false) {
		return "", fmt.Errorf("%s is hidden or confidential, so no image is made from it", path)
	}
	return found, nil
}

// keptOut picks what no build may read. An image outlasts a run's policy, so that is every class.
func keptOut(c config.Config) rules.Patterns {
	patterns := slices.Clone(c.Hide)
	for _, class := range c.Confidential {
		if class.Reach != config.ToPublic {
			patterns = append(patterns, asHidden(class.Pattern)...)
		}
	}
	return rules.NewPatterns(patterns...)
}

func (r *recipe) useArchive(path string, files ...string) {
	r.archive, r.files, r.content = path, files, images.Stamp(files...)
	r.bases = []string{fmt.Sprintf("%s as it is now (%.12s)", path, r.content)}
}

func (r *recipe) addBases(references ...string) error {
	for _, text := range references {
		ref, err := oci.ParseReference(text)
		if err != nil {
			return err
		}
		if !slices.Contains(r.bases, ref.Name()) {
			r.bases = append(r.bases, ref.Name())
		}
	}
	return nil
}

func (r *recipe) read(path string) (string, error) {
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
	r.files, r.content = append(r.files, path), images.Key(r.content, text)
	return text, nil
}

func (r *recipe) readDockerfile(path, target string, args map[string]string) error {
	text, err := r.read(path)
	if err != nil {
		return err
	}
	if r.dockerfile, err = build.Parse(path, text, target, args); err != nil {
		return err
	}
	return r.addBases(r.dockerfile.Bases()...)
}

func (p *Project) readDevcontainer(r *recipe, path string, c config.Config) error {
	text, err := r.read(path)
	if err != nil {
		return err
	}
	if r.devcontainer, err = devcontainer.Parse(text, p.Path); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	asked := r.devcontainer.Build
	if asked.Dockerfile == "" {
		r.reference = r.devcontainer.Image
		return r.addBases(r.reference)
	}
	for _, name := range []*string{&asked.Dockerfile, &asked.Context} {
		if !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
		if *name, err = p.recipeFile(r, *name, c); err != nil {
			return err
		}
	}
	r.context = asked.Context
	return r.readDockerfile(asked.Dockerfile, asked.Target, asked.Args)
}

// approvedBases is what basesFile holds.
type approvedBases struct {
	Format int      `json:"format"`
	Names  []string `json:"names"`
}

func (p *Project) approvedBases() (approved approvedBases, err error) {
	if err = readJSON(p.stateDir(basesFile), &approved); errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if approved.Format > pinFormat {
		err = fmt.Errorf("%s has a newer format than this sbx reads: upgrade sbx", p.stateDir(basesFile))
	}
	return approved, err
}

// PendingBases returns the images that the project's own Dockerfile, devcontainer file or archive
// starts from and that await approval. The settings are those of file, or else of sbx.toml.
func (p *Project) PendingBases(file string) ([]string, error) {
	loaded, err := p.settings(Flags{Config: file})
	if err != nil || !filepath.IsAbs(loaded.Config.Image) {
		return nil, err
	}
	return p.pendingBases(loaded.Config.Image, loaded.Config)
}

func (p *Project) pendingBases(setting string, c config.Config) ([]string, error) {
	r, unread := p.readRecipe(setting, c)
	approved, err := p.approvedBases()
	if err := cmp.Or(unread, err); err != nil || !r.inProject {
		return nil, err
	}
	return slices.DeleteFunc(r.bases, func(name string) bool { return slices.Contains(approved.Names, name) }), nil
}

// ApproveBases lets sbx pull those images with the person's logins, and lets presets take their hosts from them.
func (p *Project) ApproveBases(ctx context.Context, names []string) error {
	return p.withClerk(ctx, func(c clerk) error {
		approved, err := p.approvedBases()
		if err := errors.Join(err, os.MkdirAll(c.sources.Approvals, 0o700)); err != nil {
			return err
		}
		if err := keep(c.record, record.KindApproval, "approved the images "+strings.Join(names, ", ")); err != nil {
			return err
		}
		return writeJSON(p.stateDir(basesFile), approvedBases{pinFormat, append(approved.Names, names...)})
	})
}

// OwnImage returns the project's devcontainer file or Dockerfile and the bases that using it
// would approve. The path is empty if there is none that sbx can use.
func (p *Project) OwnImage(c config.Config) (path string, bases []string) {
	for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json", "Dockerfile", "Containerfile"} {
		if bases, err := p.pendingBases(filepath.Join(p.Path, name), c); err == nil {
			return filepath.Join(p.Path, name), bases
		}
	}
	return "", nil
}
