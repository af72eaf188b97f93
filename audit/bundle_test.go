package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/record"
)

func (s script) source(owner Owner, unread error) Source {
	return Source{Owner: owner, Path: s.path, Heads: func(context.Context) ([]record.Head, error) { return nil, unread }}
}

// exports requires findings of those kinds from the audit and from an export, and then those of verified from the bundle.
func (s script) exports(audited, verified string, sources ...Source) {
	s.Helper()
	require := func(what, want string, r *Report, err error) {
		s.Helper()
		if err != nil {
			s.Fatal(what, err)
		}
		var kinds []FindingKind
		for _, f := range r.Findings {
			kinds = append(kinds, f.Kind)
		}
		if fmt.Sprint(kinds) != want || len(r.Records) != len(sources) {
			s.Errorf("%s: want %s, got %v of %v", what, want, r.Findings, r.Records)
		}
	}
	path := filepath.Join(s.TempDir(), "b.tar.gz")
	require("audit", audited, Check(s.Context(), sources), nil)
	r, err := Export(s.Context(), sources, path)
	require("export", audited, r, err)
	r, err = Verify(path)
	require("verify", verified, r, err)
}

func TestHeadsThatCannotBeReadHideNothingElse(t *testing.T) {
	s, cut := newScript(t), newScript(t)
	s.ask("a.test", record.Allowed)
	cut.allow("a.test")
	cut.add(record.Entry{Kind: record.KindApproval})
	if err := errors.Join(cut.Close(), os.Truncate(cut.path, 0)); err != nil {
		t.Fatal(err)
	}
	const want = "[missing unreadable unreadable policy]"
	unread := errors.New("git failed")
	s.exports(want, want, s.source(Owner{}, unread), cut.source(Owner{}, unread))
}

func TestABundlesSummaryMustNameTheOwnerThatItsRecordDoes(t *testing.T) {
	for _, c := range []struct {
		written, listed Owner
		want            string
	}{
		{Owner{"/a", "job"}, Owner{"/a", "job"}, "[]"},
		{Owner{"/a\xff\xfe", ""}, Owner{"/a\xff\xfe", ""}, "[]"},
		{Owner{}, Owner{"/a", "job"}, "[]"},
		{Owner{"/a\xff", ""}, Owner{"/state/sbx/projects/a-0123456789ab", ""}, "[]"},
		{Owner{"/a\xff", ""}, Owner{"/state/sbx/projects/a-0123456789ab", "other"}, "[summary]"},
		{Owner{"/a\xff", ""}, Owner{"/home/projects/b", ""}, "[summary]"},
		{Owner{"/a", "job"}, Owner{"/state/sbx/projects/a-0123456789ab", "job"}, "[summary]"},
		{Owner{"/a", "job"}, Owner{"/home/projects/b", "job"}, "[summary]"},
		{Owner{"/a", "job"}, Owner{"/a", "other"}, "[summary]"},
		{Owner{"/a", ""}, Owner{"/a", "job"}, "[summary]"},
	} {
		s := newScript(t)
		s.SetOwner(c.written.Project, c.written.Run)
		s.allow("a.test")
		s.exports("[]", c.want, s.source(c.listed, nil))
	}
}
