package record

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sbx/internal/money"
)

// anyEntry fills every field that Entry has, so that a new one is covered too.
func anyEntry(t *rapid.T) Entry {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ -~]*`), rapid.SampledFrom([]string{"\xff", "\u2028", "\x7f", "😀\"\\"}))
	e := rapid.MakeCustom[Entry](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{
		reflect.TypeFor[string]():       text.AsAny(),
		reflect.TypeFor[money.Micros](): rapid.Map(rapid.Int64Range(0, int64(money.Max)), func(n int64) money.Micros { return money.Micros(n) }).AsAny(),
		reflect.TypeFor[time.Time]():    rapid.Map(rapid.Int64Min(0), func(n int64) time.Time { return time.Unix(0, n).UTC() }).AsAny(),
	}}).Draw(t, "entry")
	e.Format, e.Kind = min(e.Format, Format), e.Kind+"k"
	return e
}

func TestEntriesAreWrittenAndReadAsEncodingJSONDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := anyEntry(t)
		want, err := json.Marshal(e)
		if got, failed := e.appendJSON(nil); err != nil || failed != nil || string(got) != string(want) {
			t.Fatalf("wrote %s, %v\nwant  %s, %v", got, failed, want, err)
		}
		spaced, _ := json.MarshalIndent(e, " ", "\t")
		for _, line := range [][]byte{want, spaced} {
			var ours, theirs Entry
			if err, failed := json.Unmarshal(line, &theirs), ours.decode(line); err != nil || failed != nil || !reflect.DeepEqual(ours, theirs) {
				t.Fatalf("read %s\nas   %+v, %v\nwant %+v, %v", line, ours, failed, theirs, err)
			}
		}
	})
}

func TestOddLinesAreReadOrRefusedAsEncodingJSONDoes(t *testing.T) {
	for _, rest := range []string{
		`"verdict":"refused","verdict":"allowed"}`, `"verd\u0069ct":"allowed"}`, `"later":{"host":"a"}}`, `"text":"\ud83d\ude00\/"}`, `"usd":1,"usd":0.00}`,
		`"port":65536}`, `"port":-1}`, `"seq":1.5}`, `"seq":"1"}`, `"seq":99999999999999999999}`, `"host":1}`, `"writes":1}`, `"usd":-1}`,
		`"time":"noon"}`, `"time":3}`, `"policy":[]}`, `"text":"cut`, `"step":1}}`, `"step":1,}`, `"later":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}",
	} {
		line := []byte(`{"kind":"note",` + rest)
		var ours, theirs Entry
		if err, failed := json.Unmarshal(line, &theirs), ours.decode(line); (err == nil) != (failed == nil) || err == nil && !reflect.DeepEqual(ours, theirs) {
			t.Errorf("read %.80s\nas   %+v, %v\nwant %+v, %v", line, ours, failed, theirs, err)
		}
	}
}
