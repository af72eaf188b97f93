package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	// maxJSON bounds a body that holds no package.
	maxJSON   = 16 << 20
	maxDepth  = 32
	maxValues = 100_000
	maxName   = 256 // bytes in a name or a value that is judged, and so recorded
)

// An object is a JSON object in which no key came twice. Its numbers are json.Number.
type object = map[string]any

var errNoObject = errors.New("the body is not one JSON object")

// readObject refuses what servers could read in different ways.
func readObject(body io.Reader, limit int64) (object, error) {
	bounded := &io.LimitedReader{R: body, N: limit + 1}
	r := jsonReader{Decoder: json.NewDecoder(bounded)}
	r.UseNumber()
	value, err := r.value(0)
	o, isObject := value.(object)
	if err == nil {
		if _, rest := r.Token(); !isObject || !errors.Is(rest, io.EOF) {
			err = errNoObject
		}
	}
	if bounded.N == 0 {
		return nil, fmt.Errorf("the body is over %d MiB", limit>>20)
	}
	return o, err
}

type jsonReader struct {
	*json.Decoder
	values int
}

func (r *jsonReader) value(depth int) (any, error) {
	if r.values++; depth > maxDepth || r.values > maxValues {
		return nil, fmt.Errorf("the body has more than %d levels or %d values", maxDepth, maxValues)
	}
	token, err := r.Token()
	if err != nil {
		return nil, errNoObject
	}
	opening, nests := token.(json.Delim)
	if !nests {
		return token, nil
	}
	o, list := object{}, []any{}
	for r.More() {
		var key string
		if opening == '{' {
			token, _ := r.Token() // after a failure, the value fails too
			key, _ = token.(string)
		}
		value, err := r.value(depth + 1)
		if _, twice := o[key]; err != nil {
			return nil, err
		} else if twice {
			return nil, fmt.Errorf("the body has the key %.60q twice", key)
		}
		if opening == '{' {
			o[key] = value
		} else {
			list = append(list, value)
		}
	}
	if _, err := r.Token(); err != nil {
		return nil, errNoObject
	}
	if opening == '{' {
		return o, nil
	}
	return list, nil
}

// onlyKeys refuses a key that is not among the known ones, which are separated by spaces.
func onlyKeys(o object, known string) error {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if !slices.Contains(strings.Fields(known), key) {
			return fmt.Errorf("sbx cannot tell what the field %.60q would do: leave it out", key)
		}
	}
	return nil
}

// nameIn returns a short string that o must have.
func nameIn(o object, key string) (string, error) {
	text, _ := o[key].(string)
	return text, checkName(key, text)
}

func checkName(what, text string) error {
	if text == "" || len(text) > maxName || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '\uFFFD' }) {
		return fmt.Errorf("%s must be 1 to %d bytes of UTF-8 with no space or control character", what, maxName)
	}
	return nil
}
