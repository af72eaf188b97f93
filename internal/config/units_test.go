package config

import (
	"testing"
	"time"
)

// checkParser takes a zero result to mean that the text must be refused.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), cases map[string]T) {
	t.Helper()
	for text, want := range cases {
		var refused T
		if got, err := parse(text); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseEndpoint(t *testing.T) {
	checkParser(t, ParseEndpoint, map[string]string{
		"HTTP://Localhost:11434\r":            "http://localhost:11434/v1",
		"https://a.test/v1/chat/completions/": "https://a.test/v1",
		"http://[::1]:8080/openai/":           "http://[::1]:8080/openai",
		"localhost:11434":                     "",
		"ftp://a.test":                        "",
		"http://a.test:70000":                 "",
		"http://a.test/v1?key=1":              "",
		"http://:80":                          "",
	})
}

func TestParseSize(t *testing.T) {
	checkParser(t, ParseSize, map[string]int64{
		"8GiB": 8 << 30, "1.5 gb": 15e8, "512m": 512 << 20, "8": 0, "0GB": 0, "-1GB": 0, "1,5GB": 0, "99999999TiB": 0,
	})
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration, map[string]time.Duration{
		"1h 30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "8": 0, "0s": 0, "-1h": 0, "200000d": 0, "": 0,
	})
}
