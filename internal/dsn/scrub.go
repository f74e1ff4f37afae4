package dsn

import (
	"errors"
	"strings"
)

func (u *URL) addSecrets(secrets ...string) {
	for _, secret := range secrets {
		if secret != "" {
			u.secrets = append(u.secrets, secret)
		}
	}
}

// Scrub returns err with the URL's passwords masked in its text.
func (u URL) Scrub(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, secret := range u.secrets {
		text = strings.ReplaceAll(text, secret, "xxxxx")
	}
	if text == err.Error() {
		return err
	}
	return &scrubbedError{text: text, cause: err}
}

// scrubbedError answers errors.Is, but does not unwrap: error reporters print
// every link of a chain.
type scrubbedError struct {
	text  string
	cause error
}

func (e *scrubbedError) Error() string        { return e.text }
func (e *scrubbedError) Is(target error) bool { return errors.Is(e.cause, target) }

// Redacted returns the URL with no credentials and no parameters.
func (u URL) Redacted() string {
	rest, ok := strings.CutPrefix(u.base, "//")
	if !ok {
		return u.Scheme + ":" + u.base
	}
	authority, _, _ := strings.Cut(rest, "/")
	return u.Scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
}
