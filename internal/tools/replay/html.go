package replay

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
)

//go:embed report.html
var pageText string

// page is what the template sees.
type page struct {
	*Report
	Sides []pageSide
}

// pageSide is the part of the page about one rule file.
type pageSide struct {
	*Result
	Chart chart
}

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"count":   humanize.Comma,
		"join":    strings.Join,
		"percent": func(part, whole int64) int64 { return 100 * part / max(whole, 1) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	p := page{r, []pageSide{{&r.Result, newChart(r.Timeline, false)}}}
	if r.Compare != nil {
		p.Sides = append(p.Sides, pageSide{&r.Compare.Result, newChart(r.Timeline, true)})
	}
	return t.Execute(w, &p)
}
