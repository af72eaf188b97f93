package limits

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxFields bounds one object of a request.
const maxFields = 256

// An object is a JSON object that every server reads alike.
type object map[string]gjson.Result

// A spelling returns the one form of a key, or "" for a key that servers could read in different ways.
type spelling func(key string) string

const keyBytes = "abcdefghijklmnopqrstuvwxyz0123456789_"

var lowerCase spelling = func(key string) string {
	if strings.Trim(key, keyBytes) != "" {
		return ""
	}
	return key
}

// camelCase is for Google's servers, which take max_output_tokens for maxOutputTokens.
var camelCase spelling = func(key string) string {
	if strings.Trim(key, keyBytes+"ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return ""
	}
	words := strings.Split(key, "_")
	for i, word := range words[1:] {
		if word == "" {
			return ""
		}
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

// object takes null for an empty object. It refuses a key that is repeated or is
// not plainly spelt, since servers differ in which of two spellings they obey.
func (spell spelling) object(value gjson.Result, what string) (object, error) {
	o := object{}
	if value.Type == gjson.Null {
		return o, nil
	}
	if !value.IsObject() {
		return nil, fmt.Errorf("%s must be a JSON object", what)
	}
	var err error
	members(value.Raw, func(written, field gjson.Result) bool {
		key := spell(written.Str)
		_, repeated := o[key]
		switch {
		case len(o) == maxFields:
			err = fmt.Errorf("%s has more than %d keys", what, maxFields)
		case repeated:
			err = fmt.Errorf("%s has the key %.60q twice", what, key)
		case key == "":
			err = fmt.Errorf("%s has the key %.60q: write keys in lower-case letters, digits and underscores", what, written.Str)
		}
		o[key] = field
		return err == nil
	})
	return o, err
}

// each calls visit for each element of an array of objects, or for none when value is null.
func (spell spelling) each(value gjson.Result, what string, visit func(object) error) (err error) {
	if value.Type == gjson.Null {
		return nil
	}
	if !value.IsArray() {
		return fmt.Errorf("%s must be a JSON array", what)
	}
	what = "an element of " + what
	value.ForEach(func(_, element gjson.Result) bool {
		var o object
		if o, err = spell.object(element, what); err == nil {
			err = visit(o)
		}
		return err == nil
	})
	return err
}

// eachPart is each for content, which may be one string instead.
func eachPart(content gjson.Result, visit func(object) error) error {
	if content.Type == gjson.String {
		return nil
	}
	return lowerCase.each(content, "content", visit)
}

func (o object) has(key string) bool { return o[key].Type != gjson.Null }

// size is that of the values, in bytes.
func (o object) size() (size int64) {
	for _, value := range o {
		size += int64(len(value.Raw))
	}
	return size
}

// integer returns zero for a field that is absent or null.
func (o object) integer(key string) (int64, error) {
	if !o.has(key) {
		return 0, nil
	}
	n, err := strconv.ParseInt(o[key].Raw, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s must be a whole number below 2147483648", key)
	}
	return n, nil
}

// count returns 1 for a field that is absent or null.
func (o object) count(key string) (int64, error) {
	n, err := o.integer(key)
	if err != nil || o.has(key) && n < 1 {
		return 0, fmt.Errorf("%s must be a whole number, 1 or more", key)
	}
	return max(n, 1), nil
}

// limit returns the largest of the output limits in those fields, or zero for none.
func (o object) limit(keys ...string) (largest int64, err error) {
	for _, key := range keys {
		limit, err := o.integer(key)
		if err != nil {
			return 0, err
		}
		largest = max(largest, limit)
	}
	return largest, nil
}

func (o object) boolean(key string, absent bool) (bool, error) {
	if !o.has(key) {
		return absent, nil
	}
	if !o[key].IsBool() {
		return false, fmt.Errorf("%s must be true or false", key)
	}
	return o[key].Bool(), nil
}

func (o object) set(key, rawJSON string) { o[key] = gjson.Result{Type: gjson.JSON, Raw: rawJSON} }

func (o object) setInteger(key string, n int64) { o.set(key, strconv.FormatInt(n, 10)) }

// String encodes the object, with each value as it came.
func (o object) String() string {
	parts := []string{"{"}
	for i, key := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			parts = append(parts, ",")
		}
		parts = append(parts, `"`, key, `":`, o[key].Raw)
	}
	return strings.Join(append(parts, "}"), "")
}
