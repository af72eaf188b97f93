package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/e2e/rig"
)

const (
	registryHost = "127.0.0.1:5000"
	debianImage  = registryHost + "/debian"
	toolsImage   = registryHost + "/tools"
)

const benchDockerfile = `FROM ` + debianImage + ` AS first
WORKDIR /src
COPY . .
RUN tar -cf /sources.tar .
FROM ` + debianImage + `
ENV APP_ENV=test
RUN useradd -m dev
COPY --from=first /sources.tar /opt/
RUN sha256sum /opt/sources.tar >/opt/sum
`

// benchImages times pulls and builds beside Podman's.
func (m *machine) benchImages() error {
	defer m.do("", append(podman, "system", "migrate")...)() //nolint:errcheck // there may be no process to end
	if err := errors.Join(m.fillRegistry(), m.makeProject("built", "sort"), os.WriteFile(m.path("home/built/Dockerfile"), []byte(benchDockerfile), 0o644)); err != nil {
		return err
	}
	runs := 0
	inNewRun := func(image string) func() error {
		return func() error {
			runs++
			return m.do("built", "sbx", "up", "--name", fmt.Sprint("run", runs), "--image", image, "--", "true")()
		}
	}
	peer := func(args ...string) func() error { return m.do("built", slices.Concat(podman, args)...) }
	settled := func(clean func() error) func() error {
		return func() error { return errors.Join(clean(), m.asRoot("sync")) }
	}
	warm := func(name, image string) func() (float64, error) {
		return timed(m.do("small", "sbx", "up", "--name", name, "--image", image, "--", "true"))
	}
	build := peer("build", "--network", "none", "--tls-verify=false", "--ignorefile", m.path("ignored"), "--tag", "built", ".")
	andRun := func(first func() error, image string) func() error {
		return func() error { return errors.Join(first(), peer("run", "--rm", "--network", "none", image, "true")()) }
	}
	pull, removeAll := peer("pull", "--tls-verify=false", debianImage), settled(peer("rmi", "--all", "--force"))
	// sbx pulls and builds only as part of starting a new run, so Podman is also timed up to its first command.
	return printTables(
		table{"Pull and unpack a Debian root, ms", 3, []trial{
			{"sbx: that, a new run and `true`", settled(func() error { return os.RemoveAll(m.path("home/.cache/sbx/images")) }), timed(inNewRun(debianImage))},
			{"`podman pull`", removeAll, timed(pull)},
			{"`podman pull` and `podman run`", removeAll, timed(andRun(pull, debianImage))},
		}},
		table{"Build again with nothing changed, ms", 9, []trial{
			{name: "sbx: that, a new run and `true`", measure: timed(inNewRun("Dockerfile"))},
			{name: "sbx: a new run and `true` in `host`, with no build", measure: timed(inNewRun("host"))},
			{name: "`podman build`", measure: timed(build)},
			{name: "`podman build` and `podman run`", measure: timed(andRun(build, "built"))},
		}},
		table{"Warm start by image, running `true`, ms", rounds, []trial{
			{name: "`host`", measure: warm("on-host", "host")},
			{name: "Debian", measure: warm("on-debian", debianImage)},
		}},
	)
}

// fillRegistry serves the Debian root, and the same with this machine's Go, Node, npm and git.
func (m *machine) fillRegistry() error {
	err := errors.Join(
		os.WriteFile(m.path("ignored"), []byte(".git\n.agent\n"), 0o644),
		os.WriteFile(m.path("registry.yml"), []byte(rig.RegistrySettings(registryHost, m.path("home/registry"))), 0o644),
		m.asRoot(`mkdir links && for tool in go node npm git; do ln -s "$(realpath "$(command -v $tool)")" links/$tool; done
			{ go env GOROOT; realpath links/node links/git "$(dirname "$(realpath links/npm)")/.."; ls -d /usr/share/nodejs; } >tools
			ldd links/node links/git | awk '$3 ~ "^/" { print $3 }' >libraries
			tar -cf tools.tar -T tools && tar -rhf tools.tar -T libraries && tar -rf tools.tar links`))
	root, unread := os.ReadFile(rig.DebianFixture() + "/root.tar.gz")
	tools, unmade := os.ReadFile(m.path("tools.tar"))
	if err := errors.Join(err, unread, unmade); err != nil {
		return err
	}
	if err := m.daemon(m.command("", "docker-registry", "serve", m.path("registry.yml")), func() error {
		_, err := rig.Image{Layers: [][]byte{root}}.Push("http://"+registryHost, "debian", "latest")
		return err
	}); err != nil {
		return err
	}
	_, err = rig.Image{Layers: [][]byte{root, tools}, Env: []string{"PATH=/links:/usr/bin:/bin"}}.Push("http://"+registryHost, "tools", "latest")
	return err
}
