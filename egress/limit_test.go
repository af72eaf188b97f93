package egress

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/internal/config"
	"sbx/internal/record"
)

func limitedRig(t *testing.T, o *origin, now Publishing, all ...record.Limit) *rig {
	network := o.network("* " + o.at("a.test"))
	if network.Publish = all; now.Dir == "" {
		now.Dir = t.TempDir()
	}
	return newRig(t, Config{Network: network, Publishing: now})
}

func TestALimitOpensOnceItsMilestoneHasPassed(t *testing.T) {
	o := newOrigin(t, true, nil)
	var passed atomic.Bool
	r := limitedRig(t, o, Publishing{MilestonePassed: func(name string) bool { return name == "MS1" && passed.Load() }},
		record.Limit{Outlet: record.AnyRequest, Target: "GET " + o.at("a.test") + "/switch/*", After: "MS1", Max: 1})
	site := "https://" + o.at("a.test")
	r.get(site+"/switch/on").want(t, http.StatusForbidden, `after the milestone "MS1"`, "take another route")
	passed.Store(true)
	r.get(site+"/switch/on?_method=DELETE").want(t, http.StatusForbidden, "_method")
	r.get(site+"/switch/on").want(t, http.StatusOK)
	r.do(http.MethodHead, site+"/switch/on", "").want(t, http.StatusForbidden)
	r.get(site+"/state").want(t, http.StatusOK)
	o.wantRequests(t, 2)
}

func TestNoFormOfRequestPassesALimitUnread(t *testing.T) {
	o := newOrigin(t, false, nil)
	host := o.at("a.test")
	r := limitedRig(t, o, Publishing{},
		record.Limit{Outlet: record.Git, Target: host + "/app", Branches: []string{"x"}},
		record.Limit{Outlet: record.OCI, Target: host, Names: []string{"app"}, Channels: []string{"test"}},
		record.Limit{Outlet: record.AnyRequest, Target: "POST " + host + "/wide/**", Max: 1})
	const fetch = "application/x-git-upload-pack-request"
	site := "http://" + host
	r.do("POST", site+"/wide/git-upload-pack", "", "Content-Type", fetch).want(t, http.StatusOK)
	for reason, got := range map[string]result{
		"the limit is 1":     r.do("POST", site+"/wide/git-upload-pack", "", "Content-Type", fetch),
		"for the repository": r.do("POST", site+"/wide/GIT-receive-pack", "0000"),
		"Content-Encoding":   r.do("POST", site+"/app.git/git-receive-pack", "0000", "Content-Encoding", "gzip"),
		"pkt-line":           r.do("POST", site+"/app.git/git-receive-pack", "junk"),
		"URL's parameters":   r.do("PUT", site+"/v2/app/manifests/sha256:0?tag=latest", "{}"),
		"a plain request":    r.get(site+"/socket", "Connection", "Upgrade", "Upgrade", "websocket"),
		"can read and count": r.get(site + "/graphql?query=mutation%7Bmerge%7D"),
		"no [[publish]]":     r.do("POST", site+"/api/v1/repos/t/app/contents/-/npm/v1/security/audits", "{}"),
		"grants this write":  r.do("POST", site+"/any/git-upload-pack?branch=main", "", "Content-Type", fetch),
	} {
		got.want(t, http.StatusForbidden, reason)
	}
	o.wantRequests(t, 1)
}

func TestAPublishThatCannotBeCountedDoesNotLeave(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := limitedRig(t, o, Publishing{Dir: writeFile(t, filepath.Join(t.TempDir(), "file"), "")},
		record.Limit{Outlet: record.AnyRequest, Target: "POST " + o.at("a.test"), Max: 1})
	r.do("POST", "http://"+o.at("a.test"), "").want(t, http.StatusForbidden, "rule: fault")
	if o.wantRequests(t, 0); len(r.faults.all()) != 1 {
		t.Errorf("faults: %v", r.faults.all())
	}
}

func TestAnActTooLargeToRecordIsRefusedAndHaltsNothing(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := limitedRig(t, o, Publishing{}, record.Limit{Outlet: record.Git, Target: o.at("a.test") + "/app", Tags: []string{"*"}})
	command := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " refs/tags/" + strings.Repeat("<", 240)
	body := strings.Repeat(fmt.Sprintf("%04x%s", len(command)+4, command), 100) + "0000"
	r.do("POST", "http://"+o.at("a.test")+"/app/git-receive-pack", body).want(t, http.StatusForbidden, "in parts")
}

func TestALimitOnAHostedForgeCoversItsAPIHosts(t *testing.T) {
	j := judgeOf(t, Config{Network: config.Network{
		Allow: []string{"* *"}, Publish: []record.Limit{{Outlet: record.PullRequests, Target: "team.ghe.com/team/app"}},
	}})
	for question, want := range map[string]bool{
		"POST api.team.ghe.com/repos/team/app/pulls": true, "POST api.team.ghe.com/graphql": true, "POST elsewhere.test/x": true,
		"POST api.team.ghe.com/repos/team/other/pulls": false, "PUT api.team.ghe.com/repos/team/app/pulls/1/merge": false,
		"POST uploads.team.ghe.com/x": false, "POST team.ghe.com:8443/team/app.git/git-receive-pack": false,
	} {
		if _, v, err := j.Ask(question); err != nil || v.Allowed != want {
			t.Errorf("%s: %+v, %v", question, v, err)
		}
	}
}

func TestLimitsElsewhereCostARequestNoAllocation(t *testing.T) {
	cost := func(all ...record.Limit) float64 {
		j := judgeOf(t, Config{Network: config.Network{Allow: []string{"a.test"}, Publish: all}})
		q := question{accesses: []access{{target: target{"a.test", httpsPort}, method: http.MethodGet}}}
		return testing.AllocsPerRun(10, func() { _, _ = j.decide(q) })
	}
	if without, with := cost(), cost(record.Limit{Outlet: record.Git, Target: "b.test/app"}); with != without {
		t.Errorf("%v allocations, against %v with no limit", with, without)
	}
}

func TestHintsToApproveHoldForAnotherSettingsFile(t *testing.T) {
	j := judgeOf(t, Config{Network: config.Network{Publish: []record.Limit{{Outlet: record.Git, Target: "a.test/app", Unapproved: true}}}})
	_, verdict, err := j.Ask("POST a.test/x")
	must(t, err)
	wantText(t, verdict.Reason, "`sbx approve`", "--config")
	wantText(t, j.Caveat("POST a.test/x"), "`sbx approve`", "--config")
}
