// Package all registers every backend, for programs that choose one at run time:
//
//	import _ "github.com/tarry-go/tarry/backend/all"
//
// It links every backend's client. A program that needs one backend should
// import that one.
package all

// Each import registers its URL schemes.
import (
	_ "github.com/tarry-go/tarry/backend/memory"
	_ "github.com/tarry-go/tarry/polling/sqlite"
)
