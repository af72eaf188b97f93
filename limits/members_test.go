package limits

import (
	"bytes"
	"encoding/json"
	"maps"
	"testing"

	"github.com/tidwall/gjson"
)

// FuzzMembers holds members to the standard library's reading of an object.
func FuzzMembers(f *testing.F) {
	f.Add([]byte(`{ "text" : "a\\\"\\\\" , "b":[{"}":"]\\"},-1e5 ] ,"c":null,"d":1.5E+2,"e":true,"content":"","\"\u0066\\":"\\\"x","":false } `))
	f.Add([]byte(`{}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want map[string]json.RawMessage
		value := gjson.ParseBytes(data)
		if !value.IsObject() || json.Unmarshal(data, &want) != nil {
			return
		}
		got := map[string]json.RawMessage{}
		members(value.Raw, func(key, value gjson.Result) bool {
			var name string
			must(t, json.Unmarshal([]byte(key.Raw), &name))
			got[name] = []byte(value.Raw)
			return true
		})
		if !maps.EqualFunc(got, want, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
