// Package web tests the dashboard in Chromium, the HTTP API against its description, and
// tarry serve as a process.
package web
