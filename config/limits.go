package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v3"

	"github.com/tarry-go/tarry/internal/limits"
)

// The parsers' time and memory grow with the square of a file's keys, or of their
// depth. A limit on its size does not bound that, so they are counted first.

var errTooManyKeys = fmt.Errorf("it has more than the limit of %d keys, counting nested ones and the items of lists", limits.MaxConfigKeys)

func decodeYAML(data []byte, table *any) error {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return err
	}
	if countEntries(&document, 0) > limits.MaxConfigKeys {
		return errTooManyKeys
	}
	err := document.Decode(table)
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(many.Errors[0]) // there is one for each pair of equal keys
	}
	return err
}

// countEntries adds a node's entries to n, and stops once that is past the limit.
// An alias counts as what it stands for, since each use is decoded anew.
func countEntries(node *yaml.Node, n int) int {
	switch node.Kind {
	case yaml.AliasNode:
		return countEntries(node.Alias, n)
	case yaml.MappingNode:
		n += len(node.Content) / 2
	case yaml.SequenceNode:
		n += len(node.Content)
	}
	for _, child := range node.Content {
		if n > limits.MaxConfigKeys {
			break
		}
		n = countEntries(child, n)
	}
	return n
}

// tomlText matches a string of any of the four kinds, closed or not, or a comment.
var tomlText = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?(?:"{3,}|\\?\z)|'''.*?(?:'{3,}|\z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#[^\n]*`)

func decodeTOML(data []byte, table *any) error {
	syntax, keys := tomlText.ReplaceAll(data, nil), 0
	for _, mark := range []string{"=", ".", "[", ","} {
		keys += bytes.Count(syntax, []byte(mark))
	}
	if keys > limits.MaxConfigKeys {
		return errTooManyKeys
	}
	return toml.Unmarshal(data, table)
}
