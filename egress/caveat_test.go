package egress

import (
	"strings"
	"testing"

	"sbx/internal/config"
)

func TestAWideWriteRuleOnAForgeWarnsOfPushes(t *testing.T) {
	for rule, warns := range map[string]bool{
		"POST a.test/app/git-receive-pack": true, "POST a.test/app.git/**": true, "POST a.test/*.git/*": true,
		"POST github.com": true, "* github.com/team/**": true, "post github.com/team/app/*": true, "POST *": true,
		"POST a.test": false, "* a.test/api/**": false, "github.com": false, "PUT github.com": false, "POST *.a.test": false,
		"POST a.test/app.git/info/lfs/**": false, "POST github.com/team/app.git/info/lfs/**": false,
		"POST github.com/login/oauth/access_token": false, "POST github.com/./": false, "POST github.com/denied/**": false,
	} {
		j := judgeOf(t, Config{Network: config.Network{Allow: []string{rule}, Deny: []string{"github.com/denied"}}})
		if got := j.Caveat(rule); strings.Contains(got, "rewrite or delete") != warns {
			t.Errorf("%s: got %q", rule, got)
		}
	}
}
