package e2e

import (
	"net/http"
	"testing"
)

func TestBoundsOnAPush(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	f.limit("git", "branches = ['agent/*']")
	tryInside(f.World, 400, `git clone -q git@forge.test:team/app.git /tmp/app; cd /tmp/app; git push -q origin HEAD:refs/heads/agent/x`,
		trial{"git push origin $(seq -f HEAD:refs/heads/agent/%g 101)", "at most 100 refs"},
		trial{"git push $(seq -f '-o %g' 33) origin HEAD:refs/heads/agent/y", "at most 32 options"},
		trial{`many 4000000 a >/tmp/message; for i in $(seq 18); do git commit -q --allow-empty -F /tmp/message; done
			git -c pack.window=0 push origin HEAD:agent/x`, "a rewrite of agent/x is not granted"},
	)
	f.Equal("the forge's refs", f.refs(), "refs/heads/agent/x Start\nrefs/heads/main Start")
}

func TestBoundsOnWhatIsPublished(t *testing.T) {
	t.Parallel()
	w, site, uploads := newUploadSite(t, nil, "npm = 'HOST'\nnames = ['app']\nchannels = ['next']\n"+
		"[[publish]]\nrequest = 'POST HOST/notify'\nfields = { to = '*', text = '**' }\nmax = 9", http.NotFound)
	tryInside(w, 900, `send() { curl -sS -H 'Content-Type: application/json' -X $1 -T - `+site+`/$2; }
		notify() { { printf '{"to":"a","text":'; cat; echo }; } | send POST notify; }`,
		trial{`{ printf '{"a":"'; many 135000000 a; } | send PUT app`, "over 128 MiB"},
		trial{`{ printf '"'; many 17000000 a; echo '"'; } | notify`, "over 16 MiB"},
		trial{`{ many 33 [; many 33 ]; } | notify`, "32 levels"},
		trial{`echo "[$(seq -s, 100000)]" | notify`, "100000 values"},
		trial{`echo "{\"to\":\"$(many 17000 a)\"}" | send POST notify`, "over 16 KiB"},
		trial{`echo 1 | notify`, "{}"},
	)
	w.Equal("what arrived", len(uploads()), 1)
}
