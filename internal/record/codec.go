package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"sbx/internal/money"
)

// Entries are written and read here as encoding/json would, in a fraction of its time:
// two lines lie on the path of each request, and an audit reads millions.

// A field is one key of a line, as the tags of Entry and its parts describe it.
type field struct {
	key       string
	part      int // the index in Entry of the part that holds it, or ownField
	index     int
	omitEmpty bool
}

const ownField = -1

type layout struct {
	ordered []field
	byKey   map[string]*field
}

var entryLayout = sync.OnceValue(func() layout {
	l := layout{ordered: fieldsOf(reflect.TypeFor[Entry](), ownField), byKey: map[string]*field{}}
	for i, f := range l.ordered {
		l.byKey[f.key] = &l.ordered[i]
	}
	return l
})

func fieldsOf(t reflect.Type, part int) (fields []field) {
	for i := range t.NumField() {
		if f := t.Field(i); f.Anonymous {
			fields = append(fields, fieldsOf(f.Type.Elem(), i)...)
		} else {
			key, option, _ := strings.Cut(f.Tag.Get("json"), ",")
			fields = append(fields, field{key, part, i, option == "omitempty"})
		}
	}
	return fields
}

func (e *Entry) appendJSON(line []byte) (_ []byte, err error) {
	entry, separator := reflect.ValueOf(e).Elem(), byte('{')
	holder, part := entry, ownField
	for _, f := range entryLayout().ordered {
		if f.part != part {
			if holder, part = entry, f.part; part != ownField {
				holder = entry.Field(part).Elem()
			}
		}
		if !holder.IsValid() {
			continue
		}
		value := holder.Field(f.index)
		if f.omitEmpty && value.IsZero() {
			continue
		}
		line = append(append(append(line, separator, '"'), f.key...), '"', ':')
		if line, err = appendValue(line, value); err != nil {
			return nil, err
		}
		separator = ','
	}
	return append(line, '}'), nil
}

const noCost = "0.00"

func appendValue(line []byte, value reflect.Value) ([]byte, error) {
	switch value.Kind() {
	case reflect.String:
		if text := value.String(); needsNoEscape(text) {
			return append(append(append(line, '"'), text...), '"'), nil
		}
	case reflect.Bool:
		return strconv.AppendBool(line, value.Bool()), nil
	case reflect.Uint16:
		return strconv.AppendUint(line, value.Uint(), 10), nil
	case reflect.Int, reflect.Int64:
		if value.Type() != reflect.TypeFor[money.Micros]() {
			return strconv.AppendInt(line, value.Int(), 10), nil
		} else if value.IsZero() {
			return append(line, noCost...), nil
		}
	case reflect.Struct:
		if when, ok := reflect.TypeAssert[time.Time](value); ok {
			return append(when.AppendFormat(append(line, '"'), time.RFC3339Nano), '"'), nil
		}
	}
	encoded, err := json.Marshal(value.Interface())
	return append(line, encoded...), err
}

func needsNoEscape(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}

var errNoEntry = errors.New("it is not a record entry")

// decode fills in an empty Entry. It passes over keys that it does not know.
func (e *Entry) decode(line []byte) (err error) {
	const shallow = 4 << 10 // gjson sets no bound on nesting
	text := string(line)
	if len(line) <= shallow && !gjson.Valid(text) || len(line) > shallow && !json.Valid(line) {
		return errNoEntry
	}
	entry, fields := reflect.ValueOf(e).Elem(), entryLayout().byKey
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		f := fields[key.Str]
		if f == nil {
			return true
		}
		holder := entry
		if f.part != ownField {
			part := entry.Field(f.part)
			if part.IsNil() {
				part.Set(reflect.New(part.Type().Elem()))
			}
			holder = part.Elem()
		}
		if setValue(holder.Field(f.index), &value) != nil {
			err = fmt.Errorf("%w: its %s cannot be read", errNoEntry, f.key)
		}
		return err == nil
	})
	switch {
	case e.Format > Format:
		return &newerError{e.Format}
	case err == nil && e.Kind == "":
		return errNoEntry
	}
	return err
}

func setValue(to reflect.Value, value *gjson.Result) (err error) {
	if to.Kind() == reflect.String && value.Type == gjson.String {
		to.SetString(value.Str)
		return nil
	}
	switch to := to.Addr().Interface().(type) {
	case *int:
		*to, err = strconv.Atoi(value.Raw)
	case *int64:
		*to, err = strconv.ParseInt(value.Raw, 10, 64)
	case *uint16:
		var number uint64
		number, err = strconv.ParseUint(value.Raw, 10, 16)
		*to = uint16(number)
	case *bool:
		if *to = value.Type == gjson.True; !value.IsBool() {
			err = errNoEntry
		}
	case *money.Micros:
		if *to = 0; value.Raw != noCost {
			*to, err = money.Parse(value.Raw)
		}
	case *time.Time:
		*to, err = time.Parse(time.RFC3339, value.Str)
	default:
		err = json.Unmarshal([]byte(value.Raw), to)
	}
	return err
}

// A newerError means that a later release wrote the record.
type newerError struct{ format int }

func (e *newerError) Error() string {
	return fmt.Sprintf("format %d is newer than this sbx reads (%d): upgrade sbx", e.format, Format)
}

// IsNewer reports whether err says that a later release wrote the record.
func IsNewer(err error) bool {
	_, newer := errors.AsType[*newerError](err)
	return newer
}
