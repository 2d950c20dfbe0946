package request

// Encounter says whether a request has met a policy before, as it does where
// several stand before one origin. Statistics then count it once.
type Encounter uint8

// The encounters.
const (
	First Encounter = iota
	// AfterSame has been admitted by a policy of the same name, and AfterOther by one of another.
	AfterSame
	AfterOther
	// Encounters is their number.
	Encounters
)

// SetAdmitted says that a policy has admitted the request already.
func (r *Request) SetAdmitted(sameName bool) {
	if r.encounter = AfterOther; sameName {
		r.encounter = AfterSame
	}
}

// Encounter is First unless SetAdmitted was called.
func (r *Request) Encounter() Encounter { return r.encounter }
