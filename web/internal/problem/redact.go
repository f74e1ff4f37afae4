package problem

import (
	"regexp"
	"strings"
)

// Each has what comes before a password, and what follows it.
var passwords = []*regexp.Regexp{
	regexp.MustCompile(`(://[^\s:/@]*:)(?:[^\s/]+|\d*[^\s\d/]\S*)(@)`), // digits and a slash are a port
	regexp.MustCompile(`([^\s:]*:)\S+(@(?:tcp|unix)\()`),
	regexp.MustCompile(`(?i)(password=)(?:'[^']*'|"[^"]*"|[^\s&;]+)()`),
	regexp.MustCompile(`(?i)(password["']: ?)(?:'[^']*'|"(?:[^"\\]|\\.)*")()`),
}

// Redact hides passwords in the usual forms of connection strings. tarry's own errors have
// none, but a handler's may.
func Redact(text string) string {
	if !strings.ContainsAny(text, `@="'`) {
		return text
	}
	for _, password := range passwords {
		text = password.ReplaceAllString(text, "${1}xxxxx${2}")
	}
	return text
}
