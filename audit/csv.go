package audit

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/internal/render"
)

// A row holds cells by the names of their columns.
type row map[string]any

// A Sheet writes CSV in which text stays text.
type Sheet struct {
	out     io.Writer
	columns []string
}

func newSheet(out io.Writer, columns string) (*Sheet, error) {
	_, err := fmt.Fprintln(out, columns)
	return &Sheet{out, strings.Split(columns, ",")}, err
}

func (s *Sheet) write(parts ...row) error {
	cells := make([]string, len(s.columns))
	for i, column := range s.columns {
		for _, part := range parts {
			if value, ok := part[column]; ok {
				cells[i] = cell(value)
			}
		}
	}
	_, err := fmt.Fprintln(s.out, strings.Join(cells, ","))
	return err
}

func cell(value any) string {
	switch value := value.(type) {
	case string:
		return textCell(value)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	case money.Micros:
		return value.Number()
	}
	return fmt.Sprint(value)
}

// textCell quotes all text, which encoding/csv cannot: spreadsheets also split at a bare semicolon or tab.
func textCell(text string) string {
	if text = render.Text(text); text == "" {
		return ""
	}
	visible := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	if strings.IndexAny(visible, "=+-@＝＋－＠") == 0 || strings.IndexAny(text, "\t\n") == 0 {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

func (o Owner) row() row { return row{"project": o.Project, "run": o.Run} }

func (e Event) row() row {
	return row{"project": e.Project, "run": e.Run, "line": e.Line, "time": e.Time, "step": e.Step}
}

func (t Target) row() row {
	return row{"method": t.Method, "host": t.Host, "port": t.Port, "path": t.Path}
}

func (s Sums) row() row {
	return row{"count": s.Requests, "bytes_sent": s.Sent, "bytes_received": s.Received, "usd": s.USD, "estimated_usd": s.Estimated}
}

// NewLogSheet begins a Sheet of entries.
func NewLogSheet(out io.Writer) (*Sheet, error) {
	return newSheet(out, "project,run,seq,time,step,kind,verdict,method,host,port,path,rule,place,writes,status,bytes_sent,bytes_received,model,usd,estimate,text")
}

// Add writes an entry, with text for all that has no column.
func (s *Sheet) Add(e record.Entry, text string) error {
	parts := []row{{"project": e.Project, "run": e.Run, "seq": e.Seq, "time": e.Time, "step": e.Step, "kind": string(e.Kind), "text": text}}
	if e.Request != nil {
		parts = append(parts, Target{e.Method, e.Host, e.Port, e.Path}.row(),
			row{"verdict": e.Verdict, "rule": e.Rule, "place": e.Place, "writes": e.Writes, "model": e.Model})
	}
	if e.Response != nil {
		parts = append(parts, row{"status": e.Status, "bytes_sent": e.Sent, "bytes_received": e.Received})
	}
	if e.Cost != nil {
		parts = append(parts, row{"usd": e.USD, "estimate": e.Estimate})
	}
	return s.write(parts...)
}

// WriteCSV writes the report as one table, whose first column says what each row is.
func (r *Report) WriteCSV(out io.Writer) error {
	sheet, err := newSheet(out, "section,project,run,line,time,step,kind,method,host,port,path,place,rule,status,count,bytes_sent,bytes_received,usd,estimated_usd,text")
	add := func(section string, parts ...row) {
		if err == nil {
			err = sheet.write(append(parts, row{"section": section})...)
		}
	}
	for _, x := range r.Records {
		add("record", x.row(), row{"count": x.Lines, "text": x.Head})
	}
	for _, x := range r.Findings {
		add("finding", x.row(), row{"line": x.Line, "kind": string(x.Kind), "text": x.Text})
	}
	for _, x := range r.Destinations {
		add("destination", x.row(), row{"host": x.Host, "port": x.Port, "place": x.Place})
	}
	add("total", r.Total.row())
	for _, x := range r.Refusals {
		add("refusal", x.Event.row(), x.Target.row(), row{"rule": x.Rule, "count": x.Count, "text": x.Reason})
	}
	for _, x := range r.Publishes {
		add("publish", x.Event.row(), x.Target.row(), row{"rule": x.Rule, "status": x.Status, "text": x.What})
	}
	for _, x := range r.Decisions {
		add("decision", x.row(), row{"kind": string(x.Kind), "text": x.Text})
	}
	counts := []int64{r.Unlisted.Findings, r.Unlisted.Refusals, r.Unlisted.Publishes, r.Unlisted.Decisions}
	for i, kind := range []string{"finding", "refusal", "publish", "decision"} {
		if counts[i] > 0 {
			add("unlisted", row{"kind": kind, "count": counts[i]})
		}
	}
	return err
}
