package respond

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// cause is all of a decision that its refusal depends on, but for the quotas.
type cause struct {
	verdict engine.Verdict
	seconds int
	struck  bool
	rule    string
}

// Cause returns a short text from which any node can Rebuild a refusal. So nothing
// is kept for a proxy that asks for the verdict and for the refusal separately.
func (y *Reply) Cause() string {
	c := &y.cause
	return decimal(int(c.verdict)) + "," + decimal(c.seconds) + "," + strconv.FormatBool(c.struck) + "," + c.rule
}

var errCause = errors.New("the refusal's cause is not one that ccguard wrote")

// Rebuild is Build for a refusal that is known by its Cause. It has no quota headers.
func (y *Reply) Rebuild(e *engine.Engine, p *engine.Policy, r *request.Request, cause string) error {
	fields := strings.SplitN(cause, ",", 4)
	if len(fields) < 4 {
		return errCause
	}
	verdict, verdictErr := strconv.ParseUint(fields[0], 10, 8)
	seconds, secondsErr := strconv.ParseUint(fields[1], 10, 32)
	struck, struckErr := strconv.ParseBool(fields[2])
	d := engine.Decision{Verdict: engine.Verdict(verdict), Wait: time.Duration(seconds) * time.Second, Struck: struck, Rule: fields[3]}
	if cmp.Or(verdictErr, secondsErr, struckErr) != nil || !d.Verdict.Refuses() {
		return errCause
	}
	y.Build(e, p, r, &d)
	return nil
}
