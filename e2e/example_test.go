package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// wholeSettings has every section of the interface together.
const wholeSettings = `mode = "mixed"
supervision = "unattended"
engine = "native"
image = "host"
setup = "go mod download"
build = "go build ./..."
check = "go test ./..."
protect = ["Makefile"]
include = ["testdata/big"]
hide = ["deploy/keys"]
env = { APP_ENV = "test" }

[[model]]
name = "big"
endpoint = "https://api.example.test/v1"
remote = true
secret = "MODEL_KEY"
context = 200000
price = { input = 3.0, output = 15.0 }

[[model]]
name = "qwen3-coder"
endpoint = "http://127.0.0.1:11434/v1"

[network]
allow = ["preset:go", "docs.example.test", "POST api.example.test/search/**", "localhost:5432"]
deny = ["docs.example.test/private/**"]
hosts = { "docs.example.test" = "127.0.0.1" }
ca = "company-ca.pem"

[[secret]]
name = "MODEL_KEY"
from = "env:MODEL_KEY"
hosts = ["api.example.test"]

[service.npm]
local = "http://127.0.0.1:4873"
remote = "https://npm.example.test"

[confidential]
"data/**" = "machine"

[budget]
usd = 20
time = "8h"
steps = 500
daily_usd = 50

[resources]
memory = "8GiB"
disk = "20GiB"

[[publish]]
git = "forge.example.test/team/app"
branches = ["sbx/*"]

[[publish]]
request = "POST hooks.example.test/notify"
max = 10
`

func TestSettingsWithEverySectionLoadAndStart(t *testing.T) {
	t.Parallel()
	rig.Need(t, "go")
	w := rig.NewRepo(t, rig.Files{"go.mod": "module app\n", "data/rows": "private"})
	_, trusted := w.SelfSigned("docs.example.test")
	w.Write(rig.Files{"company-ca.pem": w.Read(trusted)})
	w.Env = append(w.Env, "MODEL_KEY="+providerKey)
	w.Approve(wholeSettings)
	w.Run("up", "--waive-limits", "--", "sh", "-c", "echo $APP_ENV $MODEL_KEY; test ! -e data/rows").Exits(0).Says("test sbx-placeholder-")
	for request, verdict := range map[string]string{
		"docs.example.test/a": "allowed", "docs.example.test/private/a": "refused", "POST hooks.example.test/notify": "allowed",
		"POST forge.example.test/team/app.git/git-receive-pack": "allowed", "PUT forge.example.test/api": "refused",
		"POST api.example.test/v1/chat/completions": "allowed",
	} {
		w.Holds(w.Run(append([]string{"why"}, strings.Fields(request)...)...).Stdout, "verdict  "+verdict)
	}
}
