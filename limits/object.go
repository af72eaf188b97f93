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

// readObject takes null for an empty object. It refuses a key that is repeated or is
// not plain lower case, since servers differ in which of two spellings they obey.
func readObject(value gjson.Result, what string) (object, error) {
	o := object{}
	if value.Type == gjson.Null {
		return o, nil
	}
	if !value.IsObject() {
		return nil, fmt.Errorf("%s must be a JSON object", what)
	}
	var err error
	value.ForEach(func(key, field gjson.Result) bool {
		_, repeated := o[key.Str]
		switch {
		case len(o) == maxFields:
			err = fmt.Errorf("%s has more than %d keys", what, maxFields)
		case repeated:
			err = fmt.Errorf("%s has the key %.60q twice", what, key.Str)
		case strings.Trim(key.Str, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			err = fmt.Errorf("%s has the key %.60q: write keys in lower-case letters, digits and underscores", what, key.Str)
		}
		o[key.Str] = field
		return err == nil
	})
	return o, err
}

// eachObject calls visit for each element of an array of objects, or for none when value is null.
func eachObject(value gjson.Result, what string, visit func(object) error) (err error) {
	if value.Type == gjson.Null {
		return nil
	}
	if !value.IsArray() {
		return fmt.Errorf("%s must be a JSON array", what)
	}
	value.ForEach(func(_, element gjson.Result) bool {
		var o object
		if o, err = readObject(element, "an element of "+what); err == nil {
			err = visit(o)
		}
		return err == nil
	})
	return err
}

func (o object) has(key string) bool { return o[key].Type != gjson.Null }

// only refuses a field that is not among the known ones, which are separated by spaces.
func (o object) only(known string) error {
	allowed := strings.Fields(known)
	for key := range o {
		if o.has(key) && !slices.Contains(allowed, key) {
			return fmt.Errorf("sbx cannot tell what the field %.60q would cost or reach: leave it out", key)
		}
	}
	return nil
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
