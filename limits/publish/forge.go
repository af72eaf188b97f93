package publish

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"sbx/internal/record"
)

// ReadPullRequest reads the body that opens one on GitHub or Gitea.
func ReadPullRequest(body io.Reader, act *record.Act) error {
	o, err := readObject(body, maxJSON)
	if err != nil {
		return err
	}
	return cmp.Or(readBranches(o, "head", "base", act), onlyKeys(o,
		"title body head base draft maintainer_can_modify allow_maintainer_edit assignee assignees reviewers team_reviewers labels milestone due_date"))
}

// ReadMergeRequest reads the body that opens one on GitLab.
func ReadMergeRequest(body io.Reader, act *record.Act) error {
	o, err := readObject(body, maxJSON)
	if err != nil {
		return err
	}
	description, isText := o["description"].(string)
	if !isText && o["description"] != nil {
		return errors.New("description must be a string")
	}
	for line := range strings.Lines(description) {
		if strings.HasPrefix(strings.TrimSpace(line), "/") {
			return errors.New("GitLab could run a line of the description that begins with a slash as a quick action, such as /merge: begin it otherwise")
		}
	}
	return cmp.Or(readBranches(o, "source_branch", "target_branch", act), onlyKeys(o,
		"title description source_branch target_branch labels assignee_id assignee_ids reviewer_ids milestone_id squash remove_source_branch allow_collaboration"))
}

func readBranches(o object, head, base string, act *record.Act) error {
	from, errHead := nameIn(o, head)
	into, errBase := nameIn(o, base)
	if err := cmp.Or(errHead, errBase); err != nil {
		return err
	}
	act.Head, act.Base = from, into
	return nil
}

var errOtherMutation = errors.New("the one mutation that is granted is createPullRequest, alone in its request and spelt out in full")

// ReadMutation reads GitHub's GraphQL request that opens a pull request, and returns the repository's node id.
// parse returns a document's operations, or nil when parsers could disagree on them.
func ReadMutation(body io.Reader, parse func(string) ast.OperationList, act *record.Act) (repositoryID string, err error) {
	o, err := readObject(body, maxJSON)
	if err != nil {
		return "", err
	}
	document, _ := o["query"].(string)
	operations := parse(document)
	if len(operations) != 1 || operations[0].Operation != ast.Mutation || len(operations[0].SelectionSet) != 1 {
		return "", errOtherMutation
	}
	field, isField := operations[0].SelectionSet[0].(*ast.Field)
	if !isField || field.Name != "createPullRequest" || len(field.Arguments) != 1 || field.Arguments[0].Name != "input" {
		return "", errOtherMutation
	}
	variables, _ := o["variables"].(object)
	argument := field.Arguments[0].Value
	value, _ := argument.Value(variables) // a failure leaves no input
	input, _ := value.(object)
	if argument.Kind == ast.ObjectValue && len(argument.Children) != len(input) {
		return "", errOtherMutation
	}
	repositoryID, err = nameIn(input, "repositoryId")
	return repositoryID, cmp.Or(err, readBranches(input, "headRefName", "baseRefName", act), onlyKeys(o, "query variables operationName"),
		onlyKeys(input, "repositoryId title body headRefName baseRefName draft maintainerCanModify clientMutationId"))
}
