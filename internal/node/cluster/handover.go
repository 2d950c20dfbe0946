package cluster

import (
	"cmp"
	"crypto/hpke"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"strconv"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// handoverWait is how long a node waits for another to hand the fleet's key over. One that is
	// connected does within pollEvery. After that the node's own becomes the fleet's.
	handoverWait = 2 * time.Second
	// passphraseRounds makes each guess at a passphrase cost some 50 ms.
	passphraseRounds = 200_000
	handoverInfo     = "ccguard digest key"
)

// handover is a node's side of handover.lua, by which a fleet agrees on an engine.DigestKey. A node
// that lacks it leaves a public key, and one that has it answers. So that it can outlast all
// nodes, Redis also has it sealed under the `secret` or else under its own password, if there is either.
//
// Only the goroutine of the sessions uses it.
type handover struct {
	// asked and passphrase are as they were at the last agreement.
	asked, passphrase string
	// stretched has the last few ciphers, by passphrase and the ID of the key that they seal.
	stretched map[[2]string]*key.Cipher
}

type handoverReply struct {
	id, sealed, answer string
	since              int64
	waiting            []string
}

func (c *Cluster) passphrase() (secret string) {
	if configured := c.events.options.Configured; configured != nil {
		secret = configured()
	}
	return cmp.Or(secret, c.options.Password)
}

func (h *handover) cipher(id string) *key.Cipher {
	name := [2]string{h.passphrase, id}
	if h.stretched[name] == nil {
		secret, _ := pbkdf2.Key(sha256.New, h.passphrase, []byte(handoverInfo+id), passphraseRounds, key.SecretSize) // no length is wrong
		if len(h.stretched) == 0 || len(h.stretched) > 2 {
			h.stretched = map[[2]string]*key.Cipher{}
		}
		h.stretched[name] = key.NewCipher(secret)
	}
	return h.stretched[name]
}

// agreeOnKey returns once the engine has the fleet's key, and the nodes that asked for it have their answers.
func (s *session) agreeOnKey() error {
	s.handover.passphrase = s.passphrase()
	private, err := hpke.MLKEM768X25519().GenerateKey()
	if err != nil {
		return err
	}
	var abandoned, public string
	for waited := time.Duration(0); ; { // not by the clock, since a busy machine takes seconds over the passphrase
		r, err := s.callHandover(abandoned, public)
		if err != nil {
			return err
		}
		switch own := s.engine.DigestKey(); {
		case r.id == own.ID():
			if own.Since != r.since {
				s.engine.SetDigestKey(own.Secret(), r.since)
			}
			if abandoned != "" {
				s.log.Warn("no node has the key of the digests in redis, so what it had of clients by header or cookie starts afresh; set `secret`, or keep state_dir")
				s.keyChanged()
			}
			return s.answer(r.waiting)
		case s.adopt(r, private):
			abandoned = ""
		case public == "":
			public = string(private.PublicKey().Bytes())
		case waited > handoverWait:
			abandoned = r.id
		default:
			waited += syncEvery
			select {
			case <-time.After(syncEvery):
			case <-s.ctx.Done():
			}
		}
	}
}

// adopt takes the fleet's key from a reply, if it can be read there.
func (s *session) adopt(r handoverReply, private hpke.PrivateKey) bool {
	secret, err := hpke.Open(private, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(handoverInfo), []byte(r.answer))
	if err != nil && r.sealed != "" && s.handover.passphrase != "" {
		secret, err = s.handover.cipher(r.id).Open([]byte(r.sealed))
	}
	if err != nil || key.NewCipher(secret).ID() != r.id {
		return false
	}
	s.engine.SetDigestKey(secret, r.since)
	s.keyChanged()
	return true
}

// keyChanged has the node read and write everything again.
func (s *session) keyChanged() {
	s.events.cursor, s.events.refill.wanted, s.known.epoch = 0, true, ""
	s.events.rejoin()
	s.quotas.markAll()
}

func (s *session) answer(waiting []string) error {
	var answers []string
	for _, public := range waiting {
		recipient, err := hpke.MLKEM768X25519().NewPublicKey([]byte(public))
		if err != nil {
			continue
		}
		if box, err := hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(handoverInfo), s.engine.DigestKey().Secret()); err == nil {
			answers = append(answers, public, string(box))
		}
	}
	if answers == nil {
		return nil
	}
	_, err := s.callHandover("", "", answers...)
	return err
}

func (s *session) callHandover(abandoned, public string, answers ...string) (r handoverReply, err error) {
	own, sealed := s.engine.DigestKey(), ""
	if s.handover.passphrase != "" {
		sealed = string(s.handover.cipher(own.ID()).Seal(own.Secret()))
	}
	fields, err := s.run(s.scripts.handover, s.options.ConnWriteTimeout, invocation{
		[]string{s.events.keys[0], s.prefix + "{ledger}:asks"},
		append([]string{own.ID(), strconv.FormatInt(own.Since, 10), sealed, abandoned, public}, answers...),
	})[0].ToArray()
	if err != nil || len(fields) != 6 {
		return r, cmp.Or(err, errReply)
	}
	var errs [6]error
	var upgraded bool
	r.id, errs[0] = fields[0].ToString()
	r.since, errs[1] = fields[1].AsInt64()
	r.sealed, errs[2] = fields[2].ToString()
	r.answer, errs[3] = fields[3].ToString()
	r.waiting, errs[4] = fields[4].AsStrSlice()
	upgraded, errs[5] = fields[5].AsBool()
	s.upgrade.wanted = s.upgrade.wanted || upgraded
	return r, errors.Join(errs[:]...)
}
