package cli

import "github.com/ccguard/ccguard/internal/requests/lists"

// describeLists gives the size of each list.
func describeLists(all []*lists.List) string {
	p := new(prose)
	p.sayIf(len(all) > 0, 0, "\nlists")
	for _, list := range all {
		switch entries, loaded := list.Size(); {
		case !loaded:
			p.say(1, "%s was not downloaded; --download tries it.", list.Name())
		case entries == 1:
			p.say(1, "%s has 1 entry.", list.Name())
		default:
			p.say(1, "%s has %d entries.", list.Name(), entries)
		}
	}
	return p.String()
}
