package match

import (
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// choice is a part that must have one of some values. None is empty, so an unknown part fits none.
type choice struct {
	part   request.Part
	values map[string]bool
}

func (c *choice) fits(r *request.Request) bool { return c.values[r.Value(c.part)] }

func compileChoices(m *config.Match) (all []choice, err error) {
	for part, written := range m.Choices() {
		c := choice{part, map[string]bool{}}
		for _, value := range written {
			if value, err = part.ParseValue(value); err != nil {
				return nil, err
			}
			c.values[value] = true
		}
		all = append(all, c)
	}
	return all, nil
}
