package rulefile

import (
	"fmt"
	"reflect"

	"github.com/ccguard/ccguard/internal/language/config"
)

// addProtect lets the bare word stand beside another `protect`, since a proposal that is pasted brings it along.
func (p parser) addProtect(policy *config.Policy, l line) (err error) {
	switch x := policy.Protect; {
	case x == nil || reflect.DeepEqual(*x, config.Protect{Pos: x.Pos}):
		policy.Protect, err = p.protect(l)
	case len(l.block) > 0:
		err = fmt.Errorf("`protect` is already set at %s; merge the two blocks", x.Pos)
	}
	return err
}

func (p parser) protect(head line) (*config.Protect, error) {
	x := &config.Protect{Pos: head.pos}
	p = p.enter(head)
	return x, p.each(protectScope, head.block, func(l line) (err error) {
		switch l.word {
		case "session":
			x.Session = append(x.Session, l.args...)
		case "reserve":
			var r config.Reserve
			if r.Percent, err = parsePercent(l.args[0]); err == nil {
				err = p.appendMatch(&r.Match, l.word, l.block)
			}
			x.Reserves = append(x.Reserves, r)
		case "max_concurrency":
			x.MaxConcurrency, err = parseCount(l.args[0])
		case "queue":
			x.Queue, err = config.ParseDuration(l.args[0])
		case "shadow":
			x.Shadow = true
		}
		return err
	})
}
