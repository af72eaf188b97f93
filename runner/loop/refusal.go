package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"sbx/internal/render"
)

// A callError is one failed attempt to reach the model.
type callError struct {
	status     int
	message    string
	passing    bool // another attempt may work
	retryAfter time.Duration
}

func (e *callError) Error() string { return e.message }

// refusal judges a response that carries no reply.
func refusal(status int, header http.Header, body []byte) *callError {
	message, delay := readError(body)
	failed := &callError{
		status:     status,
		message:    strings.TrimSpace(fmt.Sprintf("the model call got %d %s", status, http.StatusText(status))),
		retryAfter: cmp.Or(retryAfter(header), delay),
	}
	if message = render.Line(message, 600); message != "" {
		failed.message += ": " + message
	}
	switch {
	case strings.EqualFold(header.Get("X-Should-Retry"), "false"):
	case status == http.StatusTooManyRequests:
		failed.passing = !exhausted(strings.ToLower(string(body)), failed.retryAfter > 0)
	default:
		failed.passing = status >= 500 || status == http.StatusRequestTimeout
	}
	return failed
}

// exhausted tells an empty account from a rate limit, since providers answer 429 to both.
func exhausted(body string, namesAWait bool) bool {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(body, phrase) })
	}
	if says("insufficient_quota", "exceeded_current_quota", "billing_hard_limit", "billing_not_active", "usage_limit_reached",
		"credit balance", "insufficient balance", "insufficient credit", "out of credit", "spending limit", "spend limit", "perday") {
		return true
	}
	// Gemini words its limits for a minute as a quota too.
	return !namesAWait && !says("minute", "rate limit", "rate_limit", "try again") && says("quota", "credits", "billing", "account")
}

// readError finds the message, and Gemini's delay, in the shapes that servers use.
func readError(body []byte) (message string, delay time.Duration) {
	var shape struct {
		Error           json.RawMessage
		Message, Detail string
	}
	// A body of another shape is shown as it is. Gemini puts its error in a list.
	_ = json.Unmarshal([]byte(strings.Trim(string(body), "[] \r\n")), &shape)
	var detail struct {
		Message string
		Details []struct{ RetryDelay string }
	}
	if json.Unmarshal(shape.Error, &detail.Message) != nil {
		_ = json.Unmarshal(shape.Error, &detail)
	}
	for _, d := range detail.Details {
		if asked, err := time.ParseDuration(d.RetryDelay); err == nil {
			delay = asked
		}
	}
	return cmp.Or(detail.Message, shape.Message, shape.Detail, string(body)), delay
}

func retryAfter(header http.Header) time.Duration {
	for _, text := range []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"} {
		if wait, err := time.ParseDuration(text); err == nil {
			return wait
		}
	}
	if when, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(when)
	}
	return 0
}
