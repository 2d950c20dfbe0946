package admin

import (
	"fmt"
	"net/url"

	"github.com/ccguard/ccguard/internal/node/incidents"
)

// Incidents answers GET incidents, with the newest first.
type Incidents struct {
	Incidents []Incident `json:"incidents"`
	// Total counts those too that the limit left out.
	Total int `json:"total"`
}

// Incident is the account of an attack, a crowd or an outage. Summary and Next, the step to take, are words, which may change.
type Incident struct {
	incidents.Incident
	Summary string `json:"summary"`
	Next    string `json:"next"`
}

// incidents takes any policy's name, since a record outlasts its policy.
func (b Backend) incidents(query url.Values) (Incidents, error) {
	most, err := limit(query, incidents.Kept, 10*incidents.Kept)
	if err != nil {
		return Incidents{}, err
	}
	id, policy, reply := query.Get("id"), query.Get("policy"), Incidents{Incidents: []Incident{}}
	for _, i := range b.Incidents() {
		if id != "" && id != i.ID || policy != "" && policy != i.Policy {
			continue
		}
		if reply.Total++; reply.Total <= most {
			reply.Incidents = append(reply.Incidents, Incident{i, i.Summary(), i.Next()})
		}
	}
	if id != "" && reply.Total == 0 {
		return reply, fmt.Errorf("this node has no incident %.40q; `incidents` lists its last %d", id, incidents.Kept)
	}
	if reply.Total == 0 {
		_, err = b.policies(policy)
	}
	return reply, err
}
