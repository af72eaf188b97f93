package egress

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
)

func TestWhatARemoteModelIsSentIsKeptBeforeItLeaves(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "sent")
	var received syncLog[string]
	o := newOrigin(t, false, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		kept, _ := os.ReadDir(dir)
		received.add(fmt.Sprintf("%d %s", len(kept), body))
	})
	endpoint := "http://" + o.at("127.0.0.1") + "/v1"
	r := newRig(t, Config{Network: config.Network{KeepSent: time.Hour}, SentDir: dir, Secrets: tokenFor(t), Models: []Model{
		{Model: config.Model{Name: "relayed", Endpoint: endpoint, Remote: true}, Unpriced: true},
		{Model: config.Model{Name: "small", Endpoint: endpoint, Vouched: true}},
	}})
	call := func(model, text string) result {
		return r.do(http.MethodPost, endpoint+"/chat/completions", fmt.Sprintf(`{"model":%q,"user":%q}`, model, text))
	}
	call("relayed", "from a file: "+secretValue).want(t, 200)
	call("small", "local").want(t, 200)
	must(t, r.Update(t.Context(), Config{}))
	call("relayed", "unkept").want(t, 200)
	all := r.entries()
	kept, err := ReadSent(dir, all[0].Copy)
	if want := strings.ReplaceAll(received.all()[0], secretValue, r.Placeholder("TOKEN")); err != nil || "1 "+string(kept) != want {
		t.Fatalf("kept %s, %v; want %s", kept, err, want)
	}
	if all[0].Place != record.Remote || all[0].Writes || all[1].Place != record.Local || all[1].Copy+all[2].Copy != "" {
		t.Errorf("the record is:\n%s", r.recordText())
	}

	other := strings.Repeat("0", len(all[0].Copy))
	must(t, os.Link(filepath.Join(dir, all[0].Copy+sentSuffix), filepath.Join(dir, other+sentSuffix)))
	must(t, PruneSent(dir, time.Hour, false))
	for name, want := range map[string]string{other: "was changed", "../record": "does not name"} {
		_, err := ReadSent(dir, name)
		wantText(t, fmt.Sprint(err), want)
	}
	must(t, os.Chtimes(filepath.Join(dir, other+sentSuffix), time.Time{}, time.Now().Add(-2*time.Hour)))
	must(t, errors.Join(PruneSent(dir, time.Hour, false), PruneSent(filepath.Join(dir, "none"), 0, true)))
	if _, err := ReadSent(dir, all[0].Copy); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "expired") {
		t.Errorf("an expired copy gave %v", err)
	}
}

func TestACopyIsCompressedAfterItsCall(t *testing.T) {
	h, dir := newHosted(t, reportUsage), t.TempDir()
	h.started.SentDir = dir
	network := h.network()
	network.KeepSent = time.Hour
	must(t, h.Update(t.Context(), Config{Network: network}))
	text := strings.Repeat("a", 100_000)
	h.call(strings.Replace(thirtyCents, "{", `{"user":"`+text+`",`, 1)).want(t, 200)
	eventually(t, "the copy is small", func() bool {
		copies, _ := filepath.Glob(filepath.Join(dir, "[0-9a-f]*"))
		info, err := os.Stat(copies[0])
		return err == nil && info.Size() < 10_000
	})
	kept, err := ReadSent(dir, h.entries()[0].Copy)
	must(t, err)
	wantText(t, string(kept), text)
}

func TestACallThatCannotBeKeptDoesNotLeaveOrCost(t *testing.T) {
	h := newHosted(t, reportUsage)
	h.started.SentDir = writeFile(t, filepath.Join(t.TempDir(), "file"), "")
	network := h.network()
	network.KeepSent = time.Hour
	must(t, h.Update(t.Context(), Config{Network: network}))
	h.call(thirtyCents).want(t, 403, "rule: fault")
	h.wantRequests(t, 0)
	h.wantTotals(limits.Totals{})
}
