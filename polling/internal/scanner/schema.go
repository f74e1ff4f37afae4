package scanner

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/names"
)

// A Prefix begins the names of one namespace's tables. It is made of lower-case
// letters, digits and underscores, so it needs no quoting, and may follow a schema.
type Prefix string

// In returns the prefix of the tables in a schema or database, whose name is quoted.
// With it a statement does not depend on its session's search path.
func (p Prefix) In(quoted string) Prefix { return Prefix(quoted) + "." + p }

// PrefixOf returns tarry for the default namespace, and tarry_NAME for others.
func PrefixOf(namespace string) Prefix {
	if namespace == backend.DefaultNamespace {
		return "tarry"
	}
	// With the longest suffix, this stays within PostgreSQL's 63 bytes.
	return Prefix("tarry_" + names.Fit(namespace, "_", 40))
}

// Expand puts the namespace's table names in place of {tasks}, {dead} and
// {schema}.
func (p Prefix) Expand(query string) string { return p.replacer().Replace(query) }

func (p Prefix) replacer(more ...string) *strings.Replacer {
	return strings.NewReplacer(append(more, "{tasks}", string(p)+"_tasks", "{dead}", string(p)+"_dead", "{schema}", string(p)+"_schema")...)
}

// Migrations holds, at index n, the statements that take a schema from version
// n to n+1. A released entry never changes, but for a column that the code can do
// without, such as the [ErrorColumn].
type Migrations [][]string

// From returns the statements that bring a schema up to date, each step ending
// with the record of its version. It refuses a schema from a newer tarry.
func (m Migrations) From(version int, prefix Prefix) ([]string, error) {
	if version > len(m) || version < 0 {
		return nil, fmt.Errorf("%w database: %s has schema version %d, and this tarry knows up to %d; upgrade tarry",
			backend.ErrInvalid, prefix.Expand("{schema}"), version, len(m))
	}
	var statements []string
	for ; version < len(m); version++ {
		for _, statement := range m[version] {
			statements = append(statements, prefix.Expand(statement))
		}
		statements = append(statements, prefix.Expand(fmt.Sprintf("INSERT INTO {schema} (version) VALUES (%d)", version+1)))
	}
	return statements, nil
}

// VersionQuery reads the version of a schema whose version table exists.
const VersionQuery = "SELECT COALESCE(MAX(version), 0) FROM {schema}"

// Script returns the whole schema of a namespace as SQL text.
func (m Migrations) Script(namespace string) (string, error) {
	config, err := backend.Config{Namespace: namespace}.Resolve()
	if err != nil {
		return "", err
	}
	statements, err := m.From(0, PrefixOf(config.Namespace))
	return strings.Join(statements, ";\n\n") + ";\n", err
}

// Expander returns a function that completes a dialect's statements: it expands
// the table names, {now} as the given SQL for the database's clock in Unix
// milliseconds, {lease} as the milliseconds to add to that, and {ahead} as the length of Outlook.Next.
func Expander(prefix Prefix, lease time.Duration, now string) func(query string) string {
	// Two more make up for rounding the lease and the clock.
	return prefix.replacer("{now}", now, "{lease}", strconv.FormatInt(lease.Milliseconds()+2, 10), "{ahead}", strconv.Itoa(scanAhead)).Replace
}

// ErrCannotCreate goes with a server's refusal to create the tables.
var ErrCannotCreate = errors.New("if the tables are missing, have an administrator apply what tarry ddl prints, and grant the rights on them")
