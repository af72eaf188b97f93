package e2e

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
	"sbx/images"
	"sbx/images/layer"
)

// withBase returns a world whose files say BASE for an image with a shell.
func withBase(t *testing.T, files rig.Files) (w *rig.World, r *registry, base string) {
	t.Helper()
	w = rig.NewRepo(t, nil)
	r = startRegistry(w, "")
	base, _ = r.push("base", busybox(w, []string{"srv/old/a=1", "srv/old/b=2", "srv/kept=3"}))
	for name, content := range files {
		w.Write(rig.Files{name: strings.ReplaceAll(content, "BASE", base)})
	}
	return w, r, base
}

func TestFiveDockerfilesGiveTheFilesThatPodmanBuilds(t *testing.T) {
	t.Parallel()
	dockerfiles := rig.Files{
		"variables.Dockerfile": `ARG IMAGE=BASE
			ARG OUTER=outer
			FROM ${IMAGE}
			ARG OUTER
			ARG PLACE=/srv/${OUTER}
			ENV A="two words" B=a\ b C=${UNSET:-fallback}
			ENV A=changed D=$A
			ENV OLD form "of env"
			WORKDIR $PLACE
			workdir deeper
			RUN printf '%s\n' "$A" "$B" "$C" "$D" "$OLD" "$OUTER" "$PWD" "$HOME" \
			# a comment in the middle
				>values
			SHELL ["/bin/sh", "-ec"]
			RUN ["touch", "$A"]
			LABEL a=b
			CMD ["nothing"]`,
		"stages.Dockerfile": `FROM BASE AS tools
			COPY tool.sh /tmp/
			RUN /tmp/tool.sh >/made && mkdir -p /out/sub && ln -s ../../made /out/sub/link && cp /made /out/ && chmod 640 /out/made
			FROM tools AS more
			RUN echo more >>/made
			FROM BASE
			COPY --from=tools /out /srv/out
			COPY --from=1 /out/sub/link /srv/followed
			COPY --from=BASE /srv/old/a /srv/from-image`,
		"copy.Dockerfile": `FROM BASE
			COPY . /srv/all/
			COPY src/*.txt tool.sh /srv/some/
			COPY --chmod=750 src/a.txt /srv/renamed
			COPY ["src/with space", "/srv/old"]
			COPY src/deep /srv/old
			COPY tool.sh /bin/
			WORKDIR /srv/w
			COPY src/link .`,
		"add.Dockerfile": `FROM BASE
			ADD src.tar.gz /srv/extracted/
			ADD src.tar.xz /srv/
			COPY src.tar.gz /srv/
			ADD src/a.txt /srv/plain`,
		"remove.Dockerfile": `FROM BASE
			RUN --mount=type=cache,target=/tmp/cache echo cached >/tmp/cache/x && rm -r /srv/old && mkdir /srv/old && echo new >/srv/old/c
			RUN --mount=type=cache,target=/tmp/cache --mount=type=bind,source=src,target=/tmp/src cat /tmp/cache/x /tmp/src/a.txt >/srv/seen
			RUN mv /srv/kept /srv/moved && ln /srv/moved /srv/twin && mkfifo /srv/pipe && chmod 4755 /srv/moved && mkdir -m 555 /srv/closed && rm /bin/yes`,
	}
	w, _, base := withBase(t, rig.Files{
		"tool.sh": "#!/bin/sh\necho made\n", "src/a.txt": "a", "src/b.txt": "b", "src/with space": "c", "src/deep/er/file": "d",
		"logs/a.log": "", "logs/keep.log": "", "cache/x": "", "src/deep/x.tmp": "", ".dockerignore": ".git\n.agent\n# logs\nlogs\n!logs/keep.log\n**/*.tmp\n/cache/\n",
	})
	onHost(w, "ln -s a.txt src/link; mkdir src/empty; export TAR_OPTIONS='--owner=0 --group=0'; tar -czf src.tar.gz src; tar -cJf src.tar.xz -C src deep")
	peer := podman(w)
	for name, text := range dockerfiles {
		w.Write(rig.Files{name: strings.ReplaceAll(text, "BASE", base)})
		podmans := strings.TrimSpace(onHost(w, fmt.Sprintf(`p() { %s"$@"; }; p build -q --layers=false --isolation rootless --network none --tls-verify=false -t built -f %s . >&2
			p unshare %[1]simage mount built`, peer, name)))
		inImage(w, name, name, "cd /; find srv usr/bin | sort").Exits(0).Prints(onHost(w, "cd "+podmans+"; find srv usr/bin | LC_ALL=C sort"))
		var pin struct{ Image images.Stack }
		w.Must(json.Unmarshal([]byte(onHost(w, "cat ~/.local/state/sbx/projects/*/runs/"+name+"/image.json")), &pin))
		layers := images.StoreIn(w.Home + "/.cache/sbx").View(pin.Image).Layers
		want, got := filesOf(w, podmans), filesOf(w, layers...)
		// Podman leaves its mount points behind.
		maps.DeleteFunc(want, func(path, _ string) bool {
			return got[path] == "" && slices.Contains(strings.Fields("tmp/cache tmp/src dev proc sys run run/.containerenv etc/hostname etc/hosts etc/resolv.conf"), path)
		})
		w.Holds(want["usr/bin/busybox"], "-rwxr-xr-x")
		either := maps.Clone(want)
		maps.Copy(either, got)
		for path := range either {
			if got[path] != want[path] {
				t.Errorf("%s: /%s is %q, and Podman's is %q", name, path, got[path], want[path])
			}
		}
	}
}

// filesOf describes every file in the root that layers make.
func filesOf(w *rig.World, layers ...string) map[string]string {
	view, files := layer.View{Layers: layers}, map[string]string{}
	var walk func(layer.Entry)
	walk = func(dir layer.Entry) {
		entries, err := view.List(dir)
		w.Must(err)
		for _, e := range entries {
			var content string
			if e.IsLink() {
				content, err = e.Target()
			} else if e.Info.Mode().IsRegular() {
				content, err = e.Text()
			}
			w.Must(err)
			files[e.Path] = fmt.Sprint(e.Info.Mode(), " ", rig.Digest([]byte(content)))
			walk(e)
		}
	}
	root, err := view.Find("/")
	w.Must(err)
	walk(root)
	return files
}

func TestABuildHasHeredocsUsersDownloadsAndACacheForEachStep(t *testing.T) {
	t.Parallel()
	w, _, base := withBase(t, rig.Files{"input": "one\n"})
	served := w.Witness("127.0.0.1:0", nil, nil)
	unlisted := w.Witness("127.0.0.1:0", nil, nil)
	dockerfile := fmt.Sprintf(`# syntax=docker/dockerfile:1
FROM %s AS unused
RUN false
FROM %[1]s AS first
ARG WHO=world
FROM first
COPY <<A <<'B' /out/
hello "$WHO"
A
hello $WHO
B
RUN <<EOF
echo script >/out/C
echo builder:x:1234:1234::/home/builder:/bin/sh >>/etc/passwd
EOF
RUN <<-EOF
	#!/bin/awk -f
	BEGIN { print "awk" >"/out/D" }
EOF
RUN cat <<EOF >/out/E
$WHO
EOF
ADD --checksum=%s http://localhost:%s/F /out/
RUN wget -qO /out/G http://localhost:%[3]s/G && ! wget -q http://127.0.0.1:%s/ && ! wget -q http://unlisted.test/ && test -z "$HOST_ONLY"
RUN --network=none ! wget -q http://localhost:%[3]s/
USER builder
COPY input /out/H
RUN echo $(id -u) $HOME >/out/I
`, base, rig.Digest([]byte("served\n")), served.Port, unlisted.Port)
	w.Env = append(w.Env, "HOST_ONLY=1")
	w.Write(rig.Files{"Dockerfile": "\ufeff" + strings.ReplaceAll(dockerfile, "\n", "\r\n")})
	w.Approve("image = 'Dockerfile'")
	w.Shell("true").Exits(125).Says("Dockerfile:23", "sbx allow")
	w.Configure(fmt.Sprintf("[network]\nallow = ['localhost:%s']", served.Port))
	const want = "hello \"world\"\nhello $WHO\nscript\nawk\nworld\nserved\nserved\n%s\n1234 /home/builder\n"
	w.Shell("cat /out/*").Exits(0).Prints(fmt.Sprintf(want, "one")).Says("refused").Omits("building: RUN <<")
	w.Equal("requests on the record", requestsFor(w, "/F")+requestsFor(w, "/G"), 2)
	w.Equal("requests that no rule allows", len(unlisted.Seen()), 0)

	w.Run("up", "--name", "same", "--", "true").Exits(0).Omits("building")
	w.Write(rig.Files{"input": "two\n"})
	w.Shell("cat /out/H").Prints("one\n") // the run keeps its image
	w.Run("up", "--name", "changed", "--", "sh", "-c", "cat /out/*").Prints(fmt.Sprintf(want, "two")).Says("building: COPY input").Omits("building: ADD")
	w.Write(rig.Files{"Dockerfile": dockerfile + "RUN echo last >/out/J\n"})
	w.Shell("cat /out/J").Prints("last\n").Omits("building: COPY")
	w.Equal("downloads", len(served.Seen()), 2)
	w.Write(rig.Files{"Dockerfile": fmt.Sprintf("FROM %s\nADD --checksum=sha512:%X http://localhost:%s/F /", base, sha512.Sum512([]byte("served\n")), served.Port)})
	w.Shell("cat /F").Prints("served\n")

	for line, want := range map[string]string{
		"RUN --mount=type=secret,id=a true": "type=secret is not supported", "RUN --mount=type=ssh true": "type=ssh is not supported",
		"RUN --network=host true": "--network=host is not supported", "RUN --security=insecure true": "--security is not supported",
		"ADD git@forge.test:a/b.git /": "git repository is not supported", "COPY --parents a b": "--parents is not supported",
		"FROM --platform=linux/s390x a": "--platform=linux/s390x is not supported", "INSTALL git": "no such instruction",
		"RUN echo the cause; exit 3": "exit 3\n     the cause", "COPY absent /": "absent is not in the build's context",
		"ADD --checksum=" + rig.Digest(nil) + " http://localhost:" + served.Port + "/F /": "does not match",
		"ADD --checksum=md5:00 http://localhost:" + served.Port + "/F /":                  "is not a digest",
	} {
		w.Write(rig.Files{"Dockerfile": "FROM " + base + "\n" + line})
		w.Shell("true").Exits(125).Says("Dockerfile:2", want)
	}
}

func TestAContextAroundTheProjectLacksWhatItsNeighboursIgnore(t *testing.T) {
	t.Parallel()
	w, _, _ := withBase(t, rig.Files{"Dockerfile": "FROM BASE\nCOPY . /all", ".gitignore": ".env", "other/.env": "", "other/code": "", "app/.env": "", "app/code": ""})
	w.Run("-C", "app", "up", "--image", w.Path("Dockerfile"), "--", "sh", "-c", "cd /all; find */ -type f | sort | xargs").Exits(0).Prints("app/code other/code\n")
}

func TestABuildContextLacksWhatTheWorkspaceLacks(t *testing.T) {
	t.Parallel()
	const secret = "made-up-secret"
	w, _, base := withBase(t, rig.Files{
		"Dockerfile": "FROM BASE\nCOPY . /all\nRUN --mount=target=/bound cp -a /bound /also", ".dockerignore": "!.git\n!.env", ".gitignore": ".env\nout/\n*.log",
		".env": secret, "keys/a": secret, "data/a": secret, "out/junk": secret, "sub/.gitignore": "local", "sub/local": secret, "../outside": secret,
		".git/private": secret, "out/app": "", "tracked.log": "",
	})
	onHost(w, "git add -f tracked.log; ln -s keys/a inward; ln -s ../outside outward; ln -s $HOME home")
	w.Approve("image = 'Dockerfile'\nhide = ['keys']\ninclude = ['out/app']\n[confidential]\n'data/**' = 'machine'")
	w.Shell("grep -rs " + secret + " /all /also; cd /also; find . -type f | sort | xargs").Prints(
		"./.dockerignore ./.gitignore ./Dockerfile ./out/app ./sbx.toml ./sub/.gitignore ./tracked.log\n")
	for _, source := range []string{".env", "keys/a", "data/a", "inward", "outward", "home/outside", "../outside", ".git/private"} {
		w.Write(rig.Files{"Dockerfile": "FROM " + base + "\nCOPY " + source + " /got"})
		w.Shell("cat /got").Exits(125).Says("not in the build's context")
	}
	for build, want := range map[string]string{
		`"dockerfile": "Dockerfile", "context": ".."`: "leads out of the project", `"dockerfile": "Dockerfile", "context": "home"`: "leads out of the project",
		`"dockerfile": "outward"`: "leads out of the project", `"dockerfile": "inward"`: "hidden or confidential",
	} {
		w.Write(rig.Files{".devcontainer.json": `{"build": {` + build + `}}`})
		inImage(w, "a", ".devcontainer.json", "true").Exits(125).Says(want).Omits(secret)
	}
}

func TestB7AnEditedDockerfileGainsNoRegistryNoLoginAndNoGate(t *testing.T) {
	t.Parallel()
	w, _, base := withBase(t, rig.Files{"Dockerfile": "FROM BASE\nRUN echo approved >/version"})
	private := startRegistry(w, "secret")
	name, _ := private.push("private", busybox(w, []string{"version=private"}))
	w.Write(rig.Files{"../.docker/config.json": fmt.Sprintf(`{"auths": {%q: {"auth": "cGVyc29uOnNlY3JldA=="}}}`, private.host), "sbx.toml": "image = 'Dockerfile'"})
	w.Shell("test -e /version").Exits(1).Says("not approved", "image")
	w.Run("approve", "--yes").Says(base)
	w.UseModel("", rig.Done())
	w.Run("up", "--name", "task", "--check", "grep approved /version", "work").Exits(0)
	inImage(w, "other", name, "true").Exits(0) // so the store has it

	w.Write(rig.Files{"Dockerfile": "FROM " + name})
	w.Run("up", "--name", "task", "--", "cat", "/version").Prints("approved\n").Says("keeps the image that it began with")
	w.Run("up", "--name", "new", "--", "cat", "/version").Exits(125).Says("sbx approve", "403")
	w.Configure(fmt.Sprintf("[network]\nallow = [%q]", private.host))
	w.Shell("cat /version").Exits(125).Says("401")
	w.Run("approve").Exits(6).Says(name)
	w.Run("approve", "--yes").Exits(0)
	w.Shell("cat /version").Prints("private")
}

func TestADevcontainerFileGivesImageVariablesAndSetupAndNothingOfTheHost(t *testing.T) {
	t.Parallel()
	w, _, _ := withBase(t, rig.Files{
		"../outside": "the person's", "input": "copied",
		".devcontainer/Dockerfile": "FROM BASE AS dev\nARG FLAVOUR\nCOPY input /\nRUN echo \" $FLAVOUR\" >>/input\nFROM dev\nRUN false",
		".devcontainer/devcontainer.json": `// As an editor writes it.
		{
			"build": { "dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": { "FLAVOUR": "plain", }, },
			"containerEnv": { "A": "http://a.test/*b*/", "TOKEN": "${localEnv:HOST_ONLY:none}" }, /* and so on */
			"remoteEnv": { "PATH": "${containerEnv:PATH}:/more", "UNSET": null },
			"initializeCommand": "touch ~/marker", "privileged": true, "runArgs": ["--network=host"], "features": { "a.test/b": {} },
			"mounts": ["source=${localEnv:HOME},target=/host,type=bind"],
			"onCreateCommand": ["sh", "-c", "id -u >log"],
			"postCreateCommand": { "one": "cd /; echo 'one' >>${containerWorkspaceFolder}/log", "two": ["sh", "-c", "echo two >>log"] },
		} // the end`,
	})
	w.Env = append(w.Env, "HOST_ONLY=made-up-token")
	w.Approve("image = '.devcontainer'\nsetup = 'echo own >>log'")
	const script = `cat /input log; echo "$A $TOKEN ${PATH##*bin:}"; test ! -e /host`
	const want = "copied plain\n0\none\ntwo\nown\nhttp://a.test/*b*/ none /more\n"
	w.Shell(script).Exits(0).Prints(want).Says("not obeyed", "initializeCommand", "mounts", "privileged", "runArgs", "features", "${localEnv:HOST_ONLY}")
	w.Shell(script).Prints(want)
	w.Equal("the host's command ran", w.Exists("../marker"), false)
	for text, want := range map[string]string{`{"dockerComposeFile": "a.yml"}`: "dockerComposeFile is not supported", `{"image": }`: "line 1", `{"image": 1}`: "cannot be of the type number"} {
		w.Write(rig.Files{".devcontainer/devcontainer.json": text})
		w.Shell("true").Exits(125).Says("devcontainer.json", want)
	}
}

func TestTheFirstQuestionOffersTheProjectsOwnImage(t *testing.T) {
	t.Parallel()
	w, _, base := withBase(t, rig.Files{"Dockerfile": "FROM BASE\nRUN touch /built"})
	w.UseModel("", rig.Done(), rig.Done(), rig.Done())
	w.Run("up", "--yes", "--check", "test ! -e /built", "from a script").Exits(0).Omits("Dockerfile")
	screen := w.OnTerminal(w.Command("up", "--check", "test -e /built", "work"))
	screen.AwaitOutput(firstQuestion)
	screen.Type("\n")
	screen.AwaitOutput("Use that image, and allow preset:apt?")
	screen.Type("y\n")
	screen.Wait().Exits(0).Says("Dockerfile", base)
	w.Run("up", "--check", "test -e /built", "more").Exits(0)
}

func TestPresetsFollowTheApprovedImageAndNotWhatIsBuiltOnIt(t *testing.T) {
	t.Parallel()
	w, r, _ := withBase(t, nil)
	mirror := w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, r *http.Request) { fmt.Fprintln(reply, r.URL.Path) })
	at := "http://mirror.test:" + mirror.Port
	image := busybox(w, []string{"etc/apt/sources.list=deb " + at + "/apt stable main\n", "root/.npmrc=registry = " + at + "/npm/\n"})
	image.Env = []string{"GOPROXY=" + at + "/go"}
	name, _ := r.push("mirrored", image)
	w.Write(rig.Files{"Dockerfile": fmt.Sprintf("FROM %s\nENV GOPROXY=%s/built\nRUN wget %[2]s/apt/x && echo deb %[2]s/built stable main >>/etc/apt/sources.list", name, at)})
	w.Approve("image = 'Dockerfile'\n[network]\nallow = ['preset:go', 'preset:npm', 'preset:apt']\nhosts = {'mirror.test' = '127.0.0.1'}")
	w.Shell("sudo sh -c 'echo deb " + at + "/agent stable main >>/etc/apt/sources.list'").Exits(0)
	w.Shell("for path in go npm apt built agent; do wget -qO- " + at + "/$path/x; done").Prints("/go/x\n/npm/x\n/apt/x\n")
	w.Approve(fmt.Sprintf("image = %q\n[service.apt]\nlocal = 'http://127.0.0.1:%s/near'", name, mirror.Port))
	w.Shell("cat /etc/apt/sources.list /etc/apt/sources.list.d/*").Says("uris: http://127.0.0.1:" + mirror.Port + "/near/apt").Omits("deb http")
}

func TestStopEndsABuild(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Write(rig.Files{"root.tar": string(busybox(w).Layers[0])})
	reached := w.Witness("127.0.0.1:0", nil, nil)
	w.Configure(fmt.Sprintf("[network]\nallow = ['localhost:%s']", reached.Port))
	w.Write(rig.Files{"Dockerfile": "FROM scratch\nADD root.tar /\nRUN wget http://localhost:" + reached.Port + "/; sleep 600"})
	building := w.Start("up", "--image", "Dockerfile", "--", "true")
	rig.Await(t, "the step runs", func() bool { return len(reached.Seen()) > 0 })
	w.Run("stop").Exits(0)
	building.Wait().Says("stop")
	w.Equal("requests on the record", len(w.Log("request")), 1)
	w.Equal("layers", len(strings.Fields(onHost(w, "ls ~/.cache/sbx/images/*/layers"))), 1)
}

func TestEngineBuildsAnImageAndDockersStoreGivesOne(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Write(rig.Files{"root.tar": string(busybox(w).Layers[0]), "Dockerfile": "FROM scratch\nADD root.tar /\nRUN id -u >/built"})
	inImage(w, "built", "Dockerfile", "cat /built").Exits(0).Prints("0\n")
	if rig.Engine() == "docker" {
		onHost(w, rig.Need(t, "docker")+" import root.tar localhost/stored:1")
		inImage(w, "stored", "docker-daemon:localhost/stored:1", "test -e /usr/bin/busybox -a ! -e /built").Exits(0)
	}
}
