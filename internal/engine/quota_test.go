package engine_test

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

func TestAFloodOfNewKeysLeavesALightCustomersQuota(t *testing.T) {
	r := newRig(t, "rule plan { quota 1000/month } rule rate { sliding_window 2000/1m }", "memory 1MiB")
	r.admits(from(0), 10, 10)
	r.pass(72 * time.Hour)
	for i := range 200_000 {
		r.send(from(i + 1))
	}
	if u := r.Usage(); u.Evictions == 0 || u.Bytes > u.Ceiling {
		t.Fatalf("the table was not full, or is over its ceiling: %+v", u)
	}
	r.admits(from(0), 1000, 990)
}

func TestAFloodOfDearRequestsLeavesAPayingCustomersQuota(t *testing.T) {
	r := newRig(t, "rule plan { quota 10000/month; cost 20 }", "memory 1MiB")
	r.admits(from(0), 200, 200)
	for i := range 200_000 {
		r.send(from(i + 1))
	}
	r.admits(from(0), 500, 300)
}

func TestAQuotaFollowsTheWallClockAndGainsNothingWhenItIsSetBack(t *testing.T) {
	r := newRig(t, "rule plan { quota 1/hour }")
	r.now = r.now.Truncate(time.Hour)
	r.answers(from(1), engine.Allow, 0)
	r.FollowWallClock(r.now.Add(50 * time.Minute))
	r.answers(from(1), engine.Reject, 10*time.Minute)
	r.pass(10 * time.Minute)
	r.answers(from(1), engine.Allow, 0)
	r.FollowWallClock(r.now)
	r.answers(from(1), engine.Reject, 110*time.Minute)

	// A count that was made by a clock years ahead moves to the true period.
	r.FollowWallClock(r.now.AddDate(5, 0, 0))
	r.answers(from(2), engine.Allow, 0)
	r.FollowWallClock(r.now)
	r.answers(from(2), engine.Reject, 50*time.Minute)
}

func TestAWrongDateLosesNoCall(t *testing.T) {
	for _, months := range []int{1, 2, 7, -1, -7, -600} {
		r := newRig(t, "rule plan { quota 100/month }")
		r.admits(from(1), 40, 40)
		r.admits(from(2), 40, 40)
		r.FollowWallClock(r.now.AddDate(0, months, 1))
		r.admits(from(1), 5, 5)
		for range 256 {
			r.Maintain()
		}
		r.FollowWallClock(r.now)
		r.admits(from(1), 100, 55)
		r.admits(from(2), 100, 60)
	}
}

func TestAClockThatWaversAroundAResetChargesNoCallTwice(t *testing.T) {
	r := newRig(t, "rule plan { quota 100/month }")
	r.now = time.Date(2031, time.January, 31, 23, 59, 0, 0, time.UTC)
	r.admits(from(1), 40, 40)
	r.pass(2 * time.Minute)
	r.FollowWallClock(r.now.Add(-time.Hour))
	r.FollowWallClock(r.now)
	r.admits(from(1), 101, 100)
}

func TestNoFloodOnAnotherRuleEvictsAQuota(t *testing.T) {
	for _, other := range []string{"sliding_window 3/1h", "sliding_window 5/1h", "sliding_log 100/1h", "quota 3/day"} {
		r := newRig(t, "rule plan { match { client_ip 10.0.0.0/22 }; quota 5/month } rule other { match { not { client_ip 10.0.0.0/22 } }; "+other+" }", "memory 1MiB")
		for i := range 1000 {
			r.admits(from(i), 2, 2)
		}
		for i := range 80_000 {
			r.admits(from(1024+i), 3, 3)
		}
		if u := r.Usage(); u.Evictions == 0 || u.Bytes > u.Ceiling {
			t.Fatalf("the table was not full, or is over its ceiling: %+v", u)
		}
		for i := range 1000 {
			r.admits(from(i), 5, 3)
		}
	}
}

func TestAFloodOfQuotasLeavesRoomForOtherRules(t *testing.T) {
	r := newRig(t, "rule login { match { client_ip 10.0.0.0/24 }; sliding_window 3/1h } rule plan { quota 100/month }", "memory 1MiB")
	for i := range 256 {
		r.admits(from(i), 3, 3)
	}
	for i := range 80_000 {
		r.admits(from(256+i), 4, 4)
	}
	for i := range 256 {
		r.admits(from(i), 1, 0)
	}
}

func TestQuotaHeadersGiveTheLengthOfThisMonth(t *testing.T) {
	r := newRig(t, "quota_headers draft10; rule plan { quota 5/month }")
	r.now = time.Date(2031, time.February, 27, 0, 0, 0, 0, time.UTC)
	want := engine.Quota{Rule: "plan", Limit: 5, Window: 28 * 24 * time.Hour, Remaining: 4, Reset: 48 * time.Hour}
	if got := r.send(from(1)).Quotas[0]; got != want {
		t.Errorf("got %+v", got)
	}
}
