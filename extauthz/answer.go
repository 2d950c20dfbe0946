package extauthz

import (
	"net/http"

	"google.golang.org/grpc/mem"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
)

// broken answers a request that made us panic. Admitting it would turn the
// bug into a way past every rule.
var broken = newFixedRefusal(&core.Reply{Status: http.StatusInternalServerError}, &envoywire.Metadata{})

// fixedRefusal is a refusal that no policy gave, for ext_authz and for ext_proc.
type fixedRefusal struct{ check, process *frame }

func newFixedRefusal(reply *core.Reply, m *envoywire.Metadata) fixedRefusal {
	return fixedRefusal{fixed(envoywire.AppendResponse(nil, reply, m)), fixed(envoywire.AppendVerdict(nil, reply, m, false))}
}

// fixed returns a frame that may be sent any number of times.
func fixed[T string | []byte](message T) *frame {
	return &frame{mem.BufferSlice{mem.SliceBuffer(message)}}
}

// replyRoom is what a response takes beside its body, with room to spare. It is
// over the size below which gRPC does not pool buffers.
const replyRoom = 2 << 10

// pooled returns a frame, to be sent once, of what write appends.
func pooled(bodySize int, write func(dst []byte) []byte) *frame {
	pool := mem.DefaultBufferPool()
	buf := pool.Get(bodySize + replyRoom)
	*buf = write((*buf)[:0])
	return &frame{mem.BufferSlice{mem.NewBuffer(buf, pool)}}
}

// plainlyAllowed reports whether Envoy's access log has nothing to learn of a decision.
func plainlyAllowed(t *core.Ticket) bool {
	return t.Decision().Verdict == core.Allow && t.Shadow() == core.Allow
}

func metadataOf(t *core.Ticket) envoywire.Metadata {
	d := t.Decision()
	m := envoywire.Metadata{Verdict: d.Verdict.String(), Rule: d.Rule, Policy: t.Policy()}
	if t.Shadow() != core.Allow {
		m.Shadow = t.Shadow().String()
	}
	return m
}
