package match

import (
	"errors"
	"fmt"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// listed is a part whose value must be a line of a file.
type listed struct {
	part   request.Part
	values lists.Values
}

func (l *listed) fits(r *request.Request) bool {
	v := r.Value(l.part)
	return v != "" && l.values.Contains(v)
}

func (c *conditions) compileListed(l config.Listed, library *lists.Library) error {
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
	c.values = append(c.values, listed{part, values})
	return nil
}
