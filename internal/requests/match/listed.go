package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// listed is a part whose value must be a line of a file.
//
// Nobody can tell which value of a repeated part the origin will take, so
// the client gets the worse of it: it is limited if any is listed, and never exempt.
type listed struct {
	part   request.Part
	values lists.Values
	// byAnyValue means that one listed value among several is enough.
	byAnyValue bool
}

func (l *listed) fits(r *request.Request) bool {
	v := r.Value(l.part)
	return v != "" && (l.values.Contains(v) || l.byAnyValue && strings.Contains(v, ",") && l.fitsBetweenCommas(v))
}

// fitsBetweenCommas tries each stretch that could be one of the joined values and a line of the list.
func (l *listed) fitsBetweenCommas(joined string) bool {
	most := l.values.MostCommas()
	for rest, more := joined, true; more; _, rest, more = strings.Cut(rest, ",") {
		for end, commas := -1, 0; end < len(rest) && commas <= most; commas++ {
			next, _, _ := strings.Cut(rest[end+1:], ",")
			end += 1 + len(next)
			if v := strings.Trim(rest[:end], " \t"); v != "" && l.values.Contains(l.part.Normalise(v)) {
				return true
			}
		}
	}
	return false
}

func (c *conditions) compileListed(l config.Listed, library *lists.Library, exempts bool) error {
	part, err := request.ParsePart(l.Part)
	if err != nil {
		return fmt.Errorf("listed: %w", err)
	}
	if part.Kind == request.Global {
		return errors.New("listed: global has no value to look up; name another part")
	}
	if part.Kind == request.ClientIP {
		networks, err := library.Members(l.File)
		if err != nil {
			return err
		}
		c.networks = append(c.networks, networks)
		return nil
	}
	values, err := library.Values(l.File, fmt.Sprint(part.Kind), part.Normalise)
	if err != nil {
		return err
	}
	repeats := slices.Contains([]request.Kind{request.Header, request.Cookie, request.Query, request.Placeholder}, part.Kind)
	c.values = append(c.values, listed{part, values, repeats && !exempts})
	return nil
}
