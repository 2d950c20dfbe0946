package known

import (
	"math"
	"testing"
	"time"
)

var start = time.Unix(1_900_000_000, 0).UnixNano()

func at(d time.Duration) int64 { return start + int64(d) }

func (t *Table) befriend(id ID) {
	t.Succeed(id, at(0))
	t.Succeed(id, at(10*time.Second))
}

func TestSuccessesSpreadOverSecondsMakeAClientKnownForDays(t *testing.T) {
	var told []Reputation
	table := NewTable(1<<20, func(s Reputation) { told = append(told, s) })
	for i := range 100 {
		table.Succeed(1, at(time.Duration(i)*10*time.Millisecond))
	}
	if c := table.Look(1, at(time.Second)); c.KnownFor != 0 {
		t.Errorf("one page load made it known: %+v", c)
	}
	table.Succeed(1, at(10*time.Second))
	table.Succeed(1, at(11*time.Second))
	for later, want := range map[time.Duration]time.Duration{time.Minute: 11 * time.Second, Life: 11 * time.Second, Life + time.Minute: 0} {
		if got := table.Look(1, at(later)).KnownFor; got != want {
			t.Errorf("after %v its reputation is %v, want %v", later, got, want)
		}
	}
	if len(told) != 1 || told[0].Seen-told[0].Since != 10 {
		t.Errorf("told %+v, want its reputation once", told)
	}
}

func TestAskingFadesAndCreditPaysFirst(t *testing.T) {
	table := NewTable(1<<20, nil)
	table.Ask(1, at(0), 8, 0)
	if got := table.Look(1, at(2*halfLife)).Asked; math.Abs(got-2) > 0.01 {
		t.Errorf("8 has faded to %v, want 2", got)
	}
	table.Grant(2, at(0), 1)
	for i, want := range []bool{true, true, false} {
		if c := table.Ask(2, at(0), 0.1, 0.4); c.Credited != want || !c.Granted {
			t.Errorf("request %d: %+v", i, c)
		}
	}
	if c := table.Ask(2, at(creditLife+time.Second), 0.1, 0.1); c.Credited || c.Granted {
		t.Errorf("credit outlasted a pause: %+v", c)
	}
}

func TestAFloodOfNewClientsMakesItForgetNobody(t *testing.T) {
	const ceiling, clients = 1 << 20, 4000
	table := NewTable(ceiling, nil)
	for id := range ID(clients) {
		table.befriend(id + 1)
	}
	for id := range ID(300_000) {
		table.Ask(clients+1+id, at(time.Minute), 1, 0)
		table.Succeed(clients+1+id, at(time.Minute))
	}
	count := 0
	table.Each(at(time.Minute), func(Reputation) { count++ })
	if count != clients || table.Bytes() > ceiling {
		t.Errorf("%d of %d are known, in %d bytes", count, clients, table.Bytes())
	}
}

func TestAFullTableKeepsTheLongestReputationAndShrinks(t *testing.T) {
	table := NewTable(1<<20, nil)
	table.Succeed(1, at(-time.Hour))
	table.Succeed(1, at(0))
	for id := range ID(100_000) {
		table.befriend(id + 2)
	}
	table.SetCeiling(1<<16, at(time.Minute))
	if c := table.Look(1, at(time.Minute)); c.KnownFor != time.Hour || table.Bytes() > 1<<16 {
		t.Errorf("got %+v in %d bytes", c, table.Bytes())
	}
}

func TestOneAddressMakesOnlySoManySessionsKnown(t *testing.T) {
	const attacker, office = 1, 2
	told := 0
	table := NewTable(8<<20, func(Reputation) { told++ })
	for id := range ID(380_000) {
		table.SucceedFrom(10+id, attacker, at(0))
		table.SucceedFrom(10+id, attacker, at(10*time.Second))
	}
	if told != sponsorBurst {
		t.Errorf("%d became known", told)
	}
	for id, from := range map[ID]ID{3: office, 4: attacker} {
		table.SucceedFrom(id, from, at(sponsorEvery))
		if table.SucceedFrom(id, from, at(2*sponsorEvery)); table.Look(id, at(2*sponsorEvery)).KnownFor == 0 {
			t.Errorf("a later session of address %d is not known", from)
		}
	}
}

func TestAFloodThatBecomesKnownPushesOutNobodyWhoWasKnownBefore(t *testing.T) {
	const users = 200
	table := NewTable(1<<20, nil)
	for id := range ID(users) {
		table.befriend(1 + id)
	}
	for id := range ID(200_000) {
		table.Succeed(1+users+id, at(time.Hour))
		table.Succeed(1+users+id, at(2*time.Hour))
	}
	forgotten := 0
	for id := range ID(users) {
		if table.Look(1+id, at(2*time.Hour)).KnownFor == 0 {
			forgotten++
		}
	}
	if forgotten > 0 {
		t.Errorf("%d of %d are forgotten", forgotten, users)
	}
}
