package kafkawheel

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/wheel"
)

// A producer reads nothing, so it declares a series as a new version, like any task. If the ID
// has a live series with the same rule, the declaration is an amendment: that series stays the
// winner, and runs with the amendment's payload and headers. It is then written again with
// those and with the amendment's rank, and the amendment becomes a loser.
//
// The index tells all this from a version's bits, and so keeps no more for a series:
//
//	32 bits  for a series its family, a hash of its rule and ID; otherwise random
//	1 bit    set if it may be an amendment
//	31 bits  random
const familyShift, mayAmend = 32, 1 << 31

// A versionKind has the bits of a version that are not random. It is zero but for a series.
type versionKind uint64

func kindOf(r backend.Record) versionKind {
	if r.Repeat == "" {
		return 0
	}
	family := crc32.ChecksumIEEE(append(binary.BigEndian.AppendUint64(nil, codec.RuleSum(r.Repeat)), r.ID...))
	kind := versionKind(max(family, 1)) << familyShift
	if r.IfExists != backend.Replace {
		kind |= mayAmend
	}
	return kind
}

func (k versionKind) newVersion() uint64 {
	if k == 0 {
		return rand.Uint64() &^ mayAmend
	}
	return uint64(k) | rand.Uint64N(mayAmend)
}

func (e entry) sameFamily(other entry) bool {
	return e.version>>familyShift == other.version>>familyShift
}

// isDeclaration is false once the version has been written again, as the task itself.
func (e entry) isDeclaration() bool { return e.version&mayAmend != 0 && e.rank == e.offset-1 }

func (e entry) amends(series entry) bool {
	return e.isDeclaration() && e.sameFamily(series) && e.rank > series.rank
}

// rankOf is the rank that another task, or a cancel, needs to win over a task and its amendment.
func (x *index) rankOf(timer wheel.Handle) int64 {
	return max(x.timers.Value(timer).rank, x.amendments[timer].rank)
}

// amend makes e a series' amendment, in place of any earlier one.
func (x *index) amend(timer wheel.Handle, e entry, id []byte) {
	if earlier, ok := x.amendments[timer]; ok {
		x.lose(earlier, id)
	}
	x.amendments[timer] = e
}

// isAmendedByCurrent reports whether e is a series that the ID's current entry only amends. The
// two come in this order once compaction has left just the series' latest message.
func (x *index) isAmendedByCurrent(timer wheel.Handle, e entry) bool {
	barrier, barred := x.barriers[timer]
	return x.timers.Value(timer).amends(e) && (!barred || e.rank > barrier.rank)
}

// retireAmendment ends an amendment that e, the new winner, has taken in or replaced.
func (x *index) retireAmendment(timer wheel.Handle, e entry, id []byte) {
	if amendment, ok := x.amendments[timer]; ok && amendment.rank <= e.rank {
		delete(x.amendments, timer)
		if amendment.version != e.version {
			x.lose(amendment, id)
		}
	}
}

// amended returns a series with the payload and headers of an amendment, whose memory it
// shares. After an error the series is as it was.
func amended(series backend.Record, amendment message) (backend.Record, error) {
	declared, err := decode(series.Queue, amendment)
	if err == nil {
		series.Payload, series.Headers = declared.Payload, declared.Headers
	}
	return series, err
}
