//go:build linux

package main

import (
	"context"
	"strings"

	"sbx/internal/render"
	"sbx/runner"
)

func describeBases(bases []string) string {
	return "the image starts from " + strings.Join(bases, ", ") + ". Approval lets sbx pull those with your logins, and lets presets allow the package sources that they name"
}

// askBases asks about the images that the project's own Dockerfile or the like starts from, and reports whether there were any.
func (a *app) askBases(ctx context.Context, project *runner.Project, file string, yes bool) (asked bool, err error) {
	bases, err := project.PendingBases(file)
	if err != nil { // the settings themselves are approved, and a start says this again
		a.sayf("the image cannot be used as it stands: %v", err)
	}
	if len(bases) == 0 {
		return false, nil
	}
	a.show(describeBases(bases))
	if yes || a.approves("Approve them?", runner.Approving(file)) {
		return true, project.ApproveBases(ctx, bases)
	}
	return true, nil
}

// askImage offers the project's own Dockerfile or devcontainer file. Many are made for production, and lack a developer's tools.
func (a *app) askImage(project *runner.Project, offer *runner.Offer) {
	if offer.Image == "" {
		return
	}
	a.sayf("the agent can use this machine's own programs, or an image made from %s, in which it can also install system packages",
		strings.TrimPrefix(offer.Image, project.Path+"/"))
	if len(offer.Bases) > 0 {
		a.show(describeBases(offer.Bases))
	}
	// A virtual environment belongs to the Python that made it, which an image is unlikely to have.
	needsHost := strings.Contains(offer.Check, "env/bin/python")
	if needsHost {
		a.say("the check uses your virtual environment, which may not work in that image")
	}
	if confirm("Use that image, and allow preset:apt?", strings.HasSuffix(offer.Image, ".json") && !needsHost) {
		offer.Suggested.Image, offer.Suggested.Presets = offer.Image, append(offer.Suggested.Presets, "preset:apt")
	}
}

func (a *app) collectImages(ctx context.Context, project *runner.Project) error {
	freed, err := project.CollectImages(stoppable(ctx))
	if freed.Layers > 0 || freed.Bytes > 0 {
		a.sayf("freed %s of images (layers removed: %d)", render.Size(freed.Bytes), freed.Layers)
	}
	return err
}
