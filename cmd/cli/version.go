package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"

	"github.com/tarry-go/tarry"
)

func (a *app) printVersion() error {
	version := unknown
	if build, ok := debug.ReadBuildInfo(); ok {
		version = versionIn(build)
	}
	if a.json {
		return writeJSON(a.stdout, struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}{version, runtime.Version()})
	}
	_, err := fmt.Fprintf(a.stdout, "tarry %s, built with %s\n", version, runtime.Version())
	return err
}

// versionIn looks among the dependencies too, since the program may be another module's.
func versionIn(build *debug.BuildInfo) string {
	path := reflect.TypeFor[tarry.Task]().PkgPath()
	for _, module := range append([]*debug.Module{&build.Main}, build.Deps...) {
		if module.Path == path {
			return cmp.Or(cmp.Or(module.Replace, module).Version, "(devel)")
		}
	}
	return unknown
}
