package replay

import (
	"bytes"
	_ "embed"
	"html/template"
	"io"

	"github.com/dustin/go-humanize"
)

//go:embed report.html
var pageText string

// page is what the template sees.
type page struct {
	*Report
	Sides []pageSide
	// Hit and Differing are the lists of clients.
	Hit, Differing []Client
}

// pageSide is the part of the page about one rule file.
type pageSide struct {
	*Result
	Chart chart
}

// IsPage reports whether a file that starts with these bytes was written by WriteHTML.
func IsPage(start []byte) bool {
	return bytes.HasPrefix(start, []byte("<!doctype html>")) && bytes.Contains(start, []byte("<title>ccguard replay: "))
}

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"cut":     cutNote,
		"count":   humanize.Comma,
		"percent": func(part, whole int64) int64 { return 100 * part / max(whole, 1) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	p := page{Report: r, Sides: []pageSide{{&r.Result, newChart(r.Timeline, false)}}, Hit: r.pageClients}
	if r.Compare != nil {
		p.Differing = r.Compare.pageClients
		p.Sides = append(p.Sides, pageSide{&r.Compare.Result, newChart(r.Timeline, true)})
	}
	return t.Execute(w, &p)
}
