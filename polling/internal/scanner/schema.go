package scanner

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/polling"
)

// A Prefix begins the names of one namespace's tables. It is made of lower-case
// letters, digits and underscores, so it needs no quoting.
type Prefix string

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
func (p Prefix) Expand(query string) string {
	for _, table := range []string{"tasks", "dead", "schema"} {
		query = strings.ReplaceAll(query, "{"+table+"}", string(p)+"_"+table)
	}
	return query
}

// Migrations holds, at index n, the statements that take a schema from version
// n to n+1. A released entry never changes.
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
// milliseconds, and {lease} as the milliseconds to add to that.
func Expander(config polling.Config, now string) func(query string) string {
	// Two more make up for rounding the lease and the clock.
	values := strings.NewReplacer("{now}", now, "{lease}", strconv.FormatInt(config.Lease.Milliseconds()+2, 10))
	prefix := PrefixOf(config.Namespace)
	return func(query string) string { return values.Replace(prefix.Expand(query)) }
}
