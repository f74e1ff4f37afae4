package kafkawheel

import "hash/maphash"

// A digest stands for an ID or a key, so that what is kept of it has a fixed size.
type digest [4]uint32

type digester struct{ seeds [2]maphash.Seed }

func newDigester() digester { return digester{[2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}} }

func (d digester) digestOf(id []byte, known bool) digest {
	a, b := maphash.Bytes(d.seeds[0], id), maphash.Bytes(d.seeds[1], id)
	if !known { // a key of another format is no task's ID
		a = ^a
	}
	return digest{uint32(a), uint32(a >> 32), uint32(b), uint32(b >> 32)}
}
