package config

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ParseEndpoint checks the URL of a model's API and returns its normal form. A
// URL with no path gets /v1, and one of the chat route itself loses that part.
func ParseEndpoint(text string) (string, error) {
	origin, path, err := splitURL(text, "the endpoint", "http://127.0.0.1:11434/v1")
	if err != nil {
		return "", err
	}
	return origin + strings.TrimSuffix(cmp.Or(strings.TrimRight(path, "/"), "/v1"), "/chat/completions"), nil
}

// splitURL checks a base URL. The text may hold a key, so no error repeats it.
func splitURL(text, what, example string) (origin, path string, err error) {
	address, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return "", "", fmt.Errorf("%s is not a URL that starts with http:// or https://: write one such as %s", what, example)
	case address.User != nil:
		return "", "", fmt.Errorf("%s holds a user name or password: remove it, and give the key as a [[secret]]", what)
	case address.RawQuery != "" || address.Fragment != "":
		return "", "", fmt.Errorf("%s has a part after ? or #: write only the base URL, such as %s", what, example)
	}
	if port := address.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return "", "", fmt.Errorf("%s's port is out of range: use one from 1 to 65535", what)
		}
	}
	return address.Scheme + "://" + strings.TrimSuffix(strings.ToLower(address.Host), ":"), address.EscapedPath(), nil
}

// ParseSize reads a positive number of bytes with its unit, such as "8GiB" or
// "1.5 GB". KB to TB are powers of 1000; KiB to TiB, and K to T, of 1024.
func ParseSize(text string) (int64, error) {
	number, unit := splitUnit(strings.ToLower(text))
	scale := map[string]float64{
		"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}[unit]
	count, err := strconv.ParseFloat(number, 64)
	if size := count * scale; err == nil && size >= 1 && size <= 1<<60 {
		return int64(size), nil
	}
	return 0, fmt.Errorf(`%q is not a size: write a number above zero and its unit, such as "512MiB" or "8GiB"`, text)
}

// ParseDuration reads a positive length of time, such as "90s", "1h 30m" or "2d".
func ParseDuration(text string) (time.Duration, error) {
	const longest = 10 * 365 * 24 * time.Hour
	span, scale := strings.ToLower(strings.Join(strings.Fields(text), "")), time.Duration(1)
	if number, unit := splitUnit(span); unit == "d" {
		span, scale = number+"h", 24
	}
	length, err := time.ParseDuration(span)
	if err != nil || length <= 0 || length > longest/scale {
		return 0, fmt.Errorf(`%q is not a length of time: write one above zero and under ten years, such as "90s", "10m", "1h30m" or "2d"`, text)
	}
	return length * scale, nil
}

func splitUnit(text string) (number, unit string) {
	text = strings.TrimSpace(text)
	unit = strings.TrimLeft(text, "0123456789.")
	return text[:len(text)-len(unit)], strings.TrimSpace(unit)
}
