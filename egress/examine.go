package egress

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"

	"sbx/internal/record"
	"sbx/limits/publish"
)

// inquiryTimeout bounds the questions that sbx puts to a forge about one request.
const inquiryTimeout = 2 * time.Minute

// examine fills in what act needs from the request's body and from the forge. An error is a reason to refuse.
func (b *publication) examine(ctx context.Context, h hearing, act *record.Act) error {
	r, named := b.x.in, h.named(*act)
	contentType := strings.Join(r.Header["Content-Type"], ",")
	readJSON := func(parse func(io.Reader) error) error {
		if mediaType, isUTF8 := mediaTypeOf(r); !isUTF8 || mediaType != "application/json" && !strings.HasSuffix(mediaType, "+json") {
			return errors.New("the body must be JSON in UTF-8, with Content-Type: application/json")
		}
		return b.readWith(ctx, parse)
	}
	into := func(read func(io.Reader, *record.Act) error) func(io.Reader) error {
		return func(body io.Reader) error { return read(body, act) }
	}
	switch {
	case act.Outlet == record.AnyRequest && !slices.ContainsFunc(named, publish.ReadsFields):
		if r.URL.Query().Has("_method") {
			return errors.New("_method would change what the request does: leave it out")
		}
		return nil
	case act.Preparing && (act.Outlet == record.Git || !slices.Contains(b.x.path.decoded, "manifests")):
		return nil
	case r.URL.RawQuery != "":
		return errors.New("a server could prefer the URL's parameters to what sbx judges: leave them out")
	}
	switch act.Outlet {
	case record.Git:
		return b.examinePush(ctx, h, act)
	case record.PullRequests:
		if project, atGitLab := strings.CutSuffix(b.x.path.escaped, "/"+gitLabAction); atGitLab {
			if err := readJSON(into(publish.ReadMergeRequest)); err != nil || act.Name != "" {
				return err
			}
			return b.askName(ctx, http.MethodGet, project, "", "path_with_namespace", act)
		} else if act.Name == "" {
			return b.examineMutation(ctx, readJSON, act)
		}
		return readJSON(into(publish.ReadPullRequest))
	case record.Npm:
		if act.Channels == nil {
			return readJSON(into(publish.ReadNpm))
		}
	case record.PyPI:
		return b.readWith(ctx, func(body io.Reader) error { return publish.ReadPyPI(body, contentType, act) })
	case record.Cargo:
		return b.readWith(ctx, into(publish.ReadCrate))
	case record.AnyRequest:
		return readJSON(func(body io.Reader) (err error) {
			act.Fields, err = publish.ReadFields(body, named)
			return err
		})
	}
	return nil
}

func (b *publication) examinePush(ctx context.Context, h hearing, act *record.Act) error {
	edges := map[int][]string{}
	err := b.readWith(ctx, func(body io.Reader) (err error) {
		if b.push, err = publish.ReadPush(body); err != nil {
			return err
		}
		// With no command, this is how git tries its credentials before a large push.
		act.Updates, act.Options, act.Preparing = b.push.Updates, b.push.Options, b.push.Updates == nil
		var history publish.History
		for i, u := range act.Updates {
			if u.Old == "" || u.New == "" {
				continue
			}
			if history == nil {
				history = b.push.History()
			}
			act.Updates[i].Forward, edges[i] = history.Descends(u.New, u.Old)
		}
		return nil
	})
	if err != nil {
		return err
	}

	// The forge is asked only what could change the verdict.
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	allowed := func(act record.Act) bool { return h.decide(&act).Allowed }
	atBest := *act
	atBest.Updates, atBest.Defaults = slices.Clone(act.Updates), []string{""}
	for i := range atBest.Updates {
		atBest.Updates[i].Forward = true
	}
	if !allowed(atBest) {
		act.Defaults = atBest.Defaults // so that the reason is not that these are unknown
		return nil
	}
	remote := b.remote(ctx)
	if !allowed(*act) {
		act.Defaults = remote.Defaults()
	}
	for i, u := range act.Updates {
		if !u.Forward && !allowed(*act) {
			act.Updates[i].Forward = remote.Reaches(edges[i], u.Old)
		}
	}
	return nil
}

func (b *publication) remote(ctx context.Context) publish.Remote {
	repository := strings.TrimSuffix(b.x.path.escaped, "/git-receive-pack")
	return func(version int, request string) (io.ReadCloser, error) {
		header := http.Header{"Git-Protocol": {fmt.Sprint("version=", version)}}
		if request == "" {
			return b.inquire(ctx, b.x, http.MethodGet, repository+"/info/refs?service=git-upload-pack", header, "")
		}
		header.Set("Content-Type", "application/x-git-upload-pack-request")
		return b.inquire(ctx, b.x, http.MethodPost, repository+"/git-upload-pack", header, request)
	}
}

// examineMutation asks the forge whose node id the mutation names.
func (b *publication) examineMutation(ctx context.Context, readJSON func(func(io.Reader) error) error, act *record.Act) error {
	var id string
	if err := readJSON(func(body io.Reader) (err error) {
		id, err = publish.ReadMutation(body, func(document string) ast.OperationList {
			if isUnclear(document) {
				return nil
			}
			return operationsOf(document)
		}, act)
		return err
	}); err != nil {
		return err
	}
	question, _ := json.Marshal(map[string]any{ // it holds only text
		"query": "query SbxRepository($id: ID!) { node(id: $id) { ... on Repository { nameWithOwner } } }", "variables": map[string]string{"id": id},
	})
	return b.askName(ctx, http.MethodPost, b.x.path.escaped, string(question), "data.node.nameWithOwner", act)
}

// askName takes the name of act's repository from that field of the forge's answer.
func (b *publication) askName(ctx context.Context, method, path, question, field string, act *record.Act) error {
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	var answer json.RawMessage
	body, err := b.inquire(ctx, b.x, method, path, http.Header{"Content-Type": {"application/json"}}, question)
	if err == nil {
		defer body.Close()
		err = json.NewDecoder(io.LimitReader(body, maxReadBody)).Decode(&answer)
	}
	if act.Name = gjson.GetBytes(answer, field).Str; act.Name == "" {
		return fmt.Errorf("the forge did not say which repository the id stands for (%w)", cmp.Or(err, errors.New("it knows none")))
	}
	return nil
}
