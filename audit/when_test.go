package audit

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2027, 1, 31, 16, 0, 0, 0, berlin)
	for want, typed := range map[string][]string{
		"2027-01-31 14:00:00 0s":      {"2h", " 2H ", "2 hours ago", "-2h", "1 hr 60 min", "7200 seconds"},
		"2027-01-29 16:00:00 0s":      {"2d", "2 days"},
		"2027-01-31 16:00:00 0s":      {"now"},
		"2027-01-30 00:00:00 24h0m0s": {"2027-01-30", "2027/1/30", "Yesterday", "30 Jan 2027", "January 30, 2027"},
		"2027-01-31 14:30:00 1m0s":    {"14:30", "2:30 PM", "today 14:30", "2027-01-31T14:30", "2027-01-31  14:30", "13:30 UTC", "2027-01-31 08:30 -0500"},
		"2027-01-30 15:00:00 1m0s":    {"yesterday 3pm"},
		"2027-01-31 14:30:05 1s":      {"14:30:05", "2027-01-31T13:30:05Z", "2027-01-31T15:30:05+02:00"},
		"2026-10-25 00:00:00 25h0m0s": {"2026-10-25"},
		"2026-10-25 03:30:00 1m0s":    {"2026-10-25 3:30"},
		"ambiguous":                   {"01/02/2027", "1.2.27", "5", "2026-10-25 02:30", "2026-03-29 02:30"},
		"minutes or months":           {"3M"},
		"not a time":                  {"14:30 CST", "2027-02-30", "25:00", "soon", "utc", "14:30 +99:99", "2 months"},
	} {
		for _, text := range typed {
			s, err := parseTime(text, now)
			got := s.from.In(berlin).Format(time.DateTime) + " " + s.to.Sub(s.from).String()
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, want) {
				t.Errorf("%q: got %s, want %s", text, got, want)
			}
		}
	}
	if _, err := (Query{Since: "23:00"}).Filter(now); err == nil || !strings.Contains(err.Error(), "give the date") {
		t.Errorf("a time of day that is still to come: %v", err)
	}
}
