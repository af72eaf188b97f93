package audit

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"sbx/internal/config"
)

// A span is the time that some words name: a date is a whole day, and 14:30 a whole minute.
type span struct{ from, to time.Time }

const timeAdvice = `write a time such as 2027-01-31, "2027-01-31 14:30", 14:30 or yesterday, or a length such as 2h`

func parseTime(typed string, now time.Time) (span, error) {
	if regexp.MustCompile(`\d\s*M\b`).MatchString(typed) {
		return span{}, fmt.Errorf("%q could be minutes or months: write a length such as 5m or 30d", typed)
	}
	text := strings.Join(strings.Fields(strings.ToLower(typed)), " ")
	if text == "now" {
		return span{now, now}, nil
	}
	if length, err := config.ParseDuration(inShortUnits(text)); err == nil {
		return span{now.Add(-length), now.Add(-length)}, nil
	}
	if s, ok := parseCalendar(text, now); ok {
		return s, nil
	}
	switch _, inUTC := parseCalendar(text+" utc", now); {
	case inUTC:
		return span{}, fmt.Errorf("%q is ambiguous, because the clocks changed then: add its offset, such as +01:00", typed)
	case regexp.MustCompile(`^\d\d?[/.-]\d\d?\b`).MatchString(text):
		return span{}, fmt.Errorf("%q is ambiguous, because the day or the month could come first: %s", typed, timeAdvice)
	case strings.Trim(text, "0123456789") == "":
		return span{}, fmt.Errorf("%q is ambiguous without a unit: %s", typed, timeAdvice)
	}
	return span{}, fmt.Errorf("%q is not a time: %s. A zone is UTC or an offset, such as +01:00", typed, timeAdvice)
}

// inShortUnits turns "2 hours ago" into "2 h".
func inShortUnits(text string) string {
	return regexp.MustCompile(`(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?|^-| ago$`).ReplaceAllString(text, "$1$2$3$4")
}

// parseCalendar reads a date, a time of day, or both, and then perhaps a zone.
func parseCalendar(text string, now time.Time) (span, bool) {
	parts := regexp.MustCompile(`^(.*?)(?:(?:^|,? |t)(\d\d?(?::\d\d){1,2}(?:\.\d+)?(?: ?[ap]m)?|\d\d? ?[ap]m))?(?: ?(z|utc|gmt|[+-]\d\d:?\d\d))?$`).FindStringSubmatch(text)
	date, clock, zone := parts[1], strings.ReplaceAll(parts[2], " ", ""), strings.ReplaceAll(parts[3], ":", "")
	if offset, err := time.Parse("-0700", zone); err == nil {
		_, seconds := offset.Zone()
		now = now.In(time.FixedZone("", seconds))
	} else if strings.ContainsAny(zone, "+-") {
		return span{}, false
	} else if zone != "" {
		now = now.UTC()
	}
	day, ok := now, true
	switch {
	case date == "yesterday":
		day = now.AddDate(0, 0, -1)
	case date != "today" && (date != "" || clock == ""):
		day, ok = parseAny(date, "2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Jan 2, 2006", "January 2, 2006")
	}
	year, month, number := day.Date()
	if clock == "" {
		return span{time.Date(year, month, number, 0, 0, 0, 0, now.Location()), time.Date(year, month, number+1, 0, 0, 0, 0, now.Location())}, ok
	}
	at, isClock := parseAny(clock, "15:04:05", "15:04", "3:04:05pm", "3:04pm", "3pm")
	from := time.Date(year, month, number, at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), now.Location())
	length := time.Minute
	if strings.Contains(clock, ".") {
		length = time.Nanosecond
	} else if strings.Count(clock, ":") == 2 {
		length = time.Second
	}
	return span{from, from.Add(length)}, ok && isClock && happensOnce(from, at)
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// happensOnce reports whether t, and no other moment of its day, shows that time on the clock.
func happensOnce(t, clock time.Time) bool {
	shows := func(t time.Time) bool { return t.Format(time.TimeOnly) == clock.Format(time.TimeOnly) }
	_, before := t.Add(-12 * time.Hour).Zone()
	_, after := t.Add(12 * time.Hour).Zone()
	shift := time.Duration(before-after) * time.Second
	return shows(t) && (shift == 0 || !shows(t.Add(shift)) && !shows(t.Add(-shift)))
}
