package egress

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// maxGraphQLTokens also bounds the parser's depth.
const maxGraphQLTokens = 15_000

// graphQLNames are the last segments of GraphQL endpoints.
var graphQLNames = []string{"graphql", "graphql.json", "gql"}

// isGraphQLEndpoint goes by the path, since any other handler would ignore a query and act on the POST.
func isGraphQLEndpoint(path urlPath) bool {
	trimmed := strings.TrimSuffix(path.escaped, "/")
	return slices.Contains(graphQLNames, trimmed[strings.LastIndexByte(trimmed, '/')+1:])
}

func bodyOnlyQueries(mediaType string, body []byte) bool {
	switch mediaType {
	case "application/graphql":
		// Some servers read the body as JSON whatever its type, and no document is also JSON.
		return onlyQueries(string(body))
	case "application/x-www-form-urlencoded":
		// This is how `curl -d` labels JSON. With no separator, it has no field as a form.
		if bytes.ContainsAny(body, "&;") {
			return false
		}
	case "application/json":
	default:
		return false
	}
	var batch []json.RawMessage
	if json.Unmarshal(body, &batch) != nil {
		batch = []json.RawMessage{body}
	}
	return len(batch) > 0 && !slices.ContainsFunc(batch, func(request json.RawMessage) bool {
		fields, ok := readFields(request, "query", "variables", "operationName", "extensions") // another could name a stored operation
		var document string
		return !ok || json.Unmarshal(fields["query"], &document) != nil || !onlyQueries(document) || !harmlessExtensions(fields["extensions"])
	})
}

// harmlessExtensions rules out a persisted operation, which a server may run in place of the document.
func harmlessExtensions(extensions []byte) bool {
	_, ok := readFields(extensions, "clientLibrary")
	return ok || extensions == nil || string(extensions) == "null"
}

// urlMayMutate reports whether a GET's parameters ask GraphQL for more than queries.
// Away from a GraphQL endpoint, that takes a document which plainly does.
func urlMayMutate(path urlPath, rawQuery string) bool {
	atEndpoint := len(path.loose) > 0 && slices.Contains(graphQLNames, path.loose[len(path.loose)-1])
	if !atEndpoint && !strings.Contains(rawQuery, "{") && !strings.Contains(rawQuery, "%7B") && !strings.Contains(rawQuery, "%7b") {
		return false
	}
	values, err := url.ParseQuery(rawQuery)
	if !atEndpoint {
		return slices.ContainsFunc(values["query"], func(document string) bool { return slices.ContainsFunc(operationsOf(document), isNoQuery) })
	}
	for name, all := range values {
		if slices.ContainsFunc(all, func(value string) bool { return parameterMayMutate(name, value) }) {
			return true
		}
	}
	return err != nil
}

// parameterMayMutate lets by those of a page or a package that happens to be called graphql.
func parameterMayMutate(name, value string) bool {
	switch name = strings.ToLower(name); name {
	case "query":
		return !onlyQueries(value)
	case "extensions":
		return !harmlessExtensions([]byte(value))
	}
	return slices.ContainsFunc([]string{"query", "extensions", "doc", "hash", "id"}, func(part string) bool { return strings.Contains(name, part) })
}

// onlyQueries looks at every operation, whichever of them operationName picks.
func onlyQueries(document string) bool {
	if isUnclear(document) && (strings.Contains(document, string(ast.Mutation)) || strings.Contains(document, string(ast.Subscription))) {
		return false
	}
	operations := operationsOf(document)
	return len(operations) > 0 && !slices.ContainsFunc(operations, isNoQuery)
}

// isUnclear finds block strings and odd line ends. Parsers disagree on those, so one could hide an operation from another.
func isUnclear(document string) bool {
	return strings.Contains(document, `"""`) || strings.ContainsAny(strings.ReplaceAll(document, "\r\n", ""), "\r\u0085\u2028\u2029")
}

// operationsOf returns nil for text that is no document.
func operationsOf(document string) ast.OperationList {
	parsed, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: document}, maxGraphQLTokens)
	if err != nil {
		return nil
	}
	return parsed.Operations
}

func isNoQuery(operation *ast.OperationDefinition) bool { return operation.Operation != ast.Query }
