package accesslog

import "strings"

// doubts counts the signs that lines were readable, but their fields are not
// what they were taken for. A client can give any one sign, so it takes a majority.
type doubts struct {
	// pathless counts requests whose target is no path.
	pathless int64
	// agents counts the lines with a browser's name in the user agent, and strayAgents those with it elsewhere.
	agents, strayAgents int64
}

const browserName = "Mozilla/"

func (d *doubts) add(format Format, line string, e *Entry) {
	if !strings.HasPrefix(e.Target, "/") && e.Target != "*" {
		d.pathless++
	}
	switch {
	case strings.HasPrefix(e.UserAgent, browserName):
		d.agents++
	case format != Common && format != Combined && format != Custom:
	case strings.Contains(line, browserName) && !strings.Contains(e.UserAgent, browserName):
		d.strayAgents++
	}
}

func (d *doubts) warnings(requests int64) (warnings []string) {
	if 2*d.pathless > requests {
		warnings = append(warnings, "Most requests have no path, so their lines may have been misread. "+layoutAdvice)
	}
	if d.strayAgents > d.agents {
		warnings = append(warnings, "Browsers' names stand outside the field that was read as the user agent. "+layoutAdvice)
	}
	return warnings
}
