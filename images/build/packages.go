package build

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/sandbox/command"
)

// InstallCommand returns what installs the packages of those names, with the package manager that files has.
func InstallCommand(files layer.View, names []string) ([]string, error) {
	for _, manager := range []struct{ program, script string }{
		// One archive that cannot be reached should fail only the packages that need it.
		{"/usr/bin/apt-get", `apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@" && apt-get clean`},
		{"/sbin/apk", `apk add --no-cache "$@"`},
		{"/usr/bin/dnf", `dnf install -y "$@"`},
		{"/usr/bin/microdnf", `microdnf install -y "$@"`},
		{"/usr/bin/yum", `yum install -y "$@"`},
		{"/usr/bin/zypper", `zypper --non-interactive install "$@"`},
	} {
		if files.Has(manager.program) {
			return slices.Concat([]string{"/bin/sh", "-c", manager.script, "sh"}, slices.Sorted(slices.Values(names))), nil
		}
	}
	return nil, errors.New("the image has no apt, apk, dnf, yum or zypper: pick one that has, or use a Dockerfile")
}

// Install returns on with the system packages of those names, which config.IsPackage accepts.
func (b *Builder) Install(ctx context.Context, on Built, names []string) (Built, error) {
	args, err := InstallCommand(b.Store.View(on.Image), names)
	if err != nil {
		return on, err
	}
	step := Step{Built: on, Env: on.Image.Variables(), Command: command.Command{Args: command.NewWords(args...), Dir: "/"}}
	err = b.addLayer(ctx, &on.Image, "packages "+strings.Join(names, " "), []any{args, step.Env}, func(upper string) error {
		return b.runAs(ctx, step, "", upper)
	})
	on.Image.Digest = digestOf(on.Image)
	return on, err
}

// Added returns the names of the packages that were asked for in after, and that before lacks.
// All else in after's databases counts for nothing.
func Added(before, after layer.View) ([]string, error) {
	had, _, unknown := installed(before)
	has, pulledIn, err := installed(after)
	old := map[string]bool{}
	for _, name := range slices.Concat(had, pulledIn) {
		old[name] = true
	}
	names := slices.DeleteFunc(has, func(name string) bool { return old[name] || !config.IsPackage(name) })
	slices.Sort(names)
	const most = 1000
	if len(names) > most {
		return nil, errors.New("more than 1,000 packages were added")
	}
	return slices.Compact(names), errors.Join(unknown, err)
}

// installed reads dpkg's and apk's lists. PulledIn came only because others need them.
func installed(files layer.View) (all, pulledIn []string, err error) {
	read := func(name string) string {
		if !files.Has(name) {
			return ""
		}
		text, unread := files.Text(name)
		err = errors.Join(err, unread)
		return text
	}
	packagesWith := func(database, mark string) (names []string) {
		for entry := range strings.SplitSeq(read(database), "\n\n") {
			if _, rest, found := strings.Cut("\n"+entry, "\nPackage: "); found && strings.Contains(entry, mark) {
				name, _, _ := strings.Cut(rest, "\n")
				names = append(names, name)
			}
		}
		return names
	}
	all = packagesWith("/var/lib/dpkg/status", " ok installed\n")
	for wish := range strings.FieldsSeq(read("/etc/apk/world")) {
		all = append(all, wish[:strings.IndexAny(wish+"@", "@<>")]) // less a repository's tag, or a range of versions
	}
	pulledIn = packagesWith("/var/lib/apt/extended_states", "\nAuto-Installed: 1")
	return all, pulledIn, err
}
