package egress

import (
	"fmt"
	"net"
	"net/http"
	"path"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

func TestF2RealToolsVerifyALeafThatWasRenewed(t *testing.T) {
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{".info": `{"Version": "v1.0.0"}`, ".mod": "module a.test/m\n"}[path.Ext(r.URL.Path)])
	})
	r, dir := newRig(t, Config{Network: o.network(o.at("a.test"))}), t.TempDir()
	site := "https://" + o.at("a.test")
	_, proxyPort, _ := net.SplitHostPort(r.address)
	tools := [][]string{
		{"curl", "-sS", site},
		{"git", "ls-remote", site + "/repo"},
		{"env", "GOPROXY=" + site, "GOSUMDB=off", "GOFLAGS=-modcacherw", "go", "list", "-m", "a.test/m@v1.0.0"},
		{"npm", "ping", "--fetch-retries=0", "--no-update-notifier", "--registry", site},
		{"python3.13", "-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])", site},
		{
			"env", "-u", "JAVA_TOOL_OPTIONS", "java", "-Dhttps.proxyHost=127.0.0.1", "-Dhttps.proxyPort=" + proxyPort,
			"-Djavax.net.ssl.trustStore=" + writeFile(t, filepath.Join(dir, "store"), string(r.authority.trustStore)),
			writeFile(t, filepath.Join(dir, "Get.java"), `class Get { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream(); } }`), site,
		},
	}
	_, err := r.authority.certificate(target{host: "a.test"}, time.Now().Add(-leafLife-time.Hour))
	must(t, err)
	expired := r.authority.leaves["a.test"]
	for _, tool := range tools {
		serve := func(renew time.Time) (string, error) {
			r.authority.mu.Lock()
			r.authority.leaves["a.test"] = leaf{expired.cert, renew}
			r.authority.mu.Unlock()
			return r.run(dir, nil, tool...)
		}
		if output, err := serve(expired.renew); err != nil {
			t.Errorf("%v: %v\n%s", tool, err, output)
		}
		if output, _ := serve(time.Now().Add(time.Hour)); !regexp.MustCompile(`(?i)expired|verification failed`).MatchString(output) {
			t.Errorf("%v does not notice a leaf that was not renewed:\n%s", tool, output)
		}
	}
}
