package backend

// Optional returns b as an optional interface, such as [Inspector], if b or a backend
// that it wraps implements that. The outermost one wins.
//
// Embedding a Backend in a struct hides its optional interfaces. A wrapper keeps
// them by having the method
//
//	Unwrap() Backend
//
// Calls to them then pass the wrapper by. So one that changes records, as by
// encrypting payloads, must itself implement those that carry records, or leave
// Unwrap out: [Transactor], [Lister], [RunningLister], [DeadKeeper], [Remover], [Drainer] and [DeadWriter].
func Optional[Interface any](b Backend) (Interface, bool) {
	for {
		optional, ok := b.(Interface)
		wrapper, wraps := b.(interface{ Unwrap() Backend })
		if ok || !wraps {
			return optional, ok
		}
		b = wrapper.Unwrap()
	}
}
