// Package all registers every backend, for programs that choose one at run time:
//
//	import _ "github.com/tarry-go/tarry/backend/all"
//
// It links every backend's client. A program that needs one backend should
// import that one.
package all

import (
	// Each registers its URL schemes.
	_ "github.com/tarry-go/tarry/backend/memory"
	_ "github.com/tarry-go/tarry/kafkawheel"
	_ "github.com/tarry-go/tarry/polling/mysql"
	_ "github.com/tarry-go/tarry/polling/postgres"
	_ "github.com/tarry-go/tarry/polling/sqlite"
	_ "github.com/tarry-go/tarry/rabbitdlx"
	_ "github.com/tarry-go/tarry/redisexpiry"
	_ "github.com/tarry-go/tarry/rocketlevels"
)
