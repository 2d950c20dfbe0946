package cluster

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/engine"
)

const (
	shareReportsEvery = time.Second
	// reportsNewsLife lets every node see the news before it expires.
	reportsNewsLife = 5 * shareReportsEvery
)

// shareReports tells the nodes that get none of a proxy's reports that another
// does. They would otherwise conclude that nothing ends their leases, and stop counting.
func (s *session) shareReports() {
	g := s.engine.Current()
	if !s.strict || g == nil || time.Since(s.leases.reportsShared) < shareReportsEvery {
		return
	}
	s.leases.reportsShared = time.Now()
	var commands []rueidis.Completed
	var policies []*engine.Policy
	for _, p := range g.Policies() {
		heard, awaited := p.LeaseReports()
		if !heard && !awaited {
			continue
		}
		switch name := fmt.Sprintf("%s{reports:%.8x}", s.prefix, sha256.Sum256([]byte(p.Name()))); {
		case !s.reaches(name):
			continue
		case heard:
			commands = append(commands, s.client.B().Set().Key(name).Value("1").Px(reportsNewsLife).Build())
		default:
			commands = append(commands, s.client.B().Exists().Key(name).Build())
		}
		policies = append(policies, p)
	}
	// A failure is left for the calls that count to find. The next second tries again.
	for i, result := range s.do(commands, s.options.ConnWriteTimeout) {
		if exists, _ := result.AsInt64(); exists == 1 {
			policies[i].LeasesReportedElsewhere()
		}
	}
}
