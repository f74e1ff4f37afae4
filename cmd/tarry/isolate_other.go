//go:build !unix

package main

import "os/exec"

// isolate needs process groups.
func isolate(*exec.Cmd) {}
