// Package cgotest has no code. It tests polling/sqlite beside a cgo driver, and is
// apart so that modules which import polling/sqlite need not download that.
package cgotest
