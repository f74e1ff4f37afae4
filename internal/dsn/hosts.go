package dsn

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// Cluster is a URL of the form scheme://user:password@host:port,host:port.
type Cluster struct {
	Hosts          []string // each with a port
	User, Password string
}

// ParseCluster is for backends whose clients have no URL of their own, and so
// take no path or parameter.
func ParseCluster(raw, defaultPort string) (c Cluster, err error) {
	u, err := Parse(raw)
	if err != nil {
		return c, err
	}
	if len(u.query) > 0 {
		return c, fmt.Errorf("unknown parameter %q", u.query[0].name)
	}
	rest, slashes := strings.CutPrefix(u.base, "//")
	authority, path, _ := strings.Cut(rest, "/")
	if !slashes || path != "" {
		return c, fmt.Errorf("it must be like %s://host:%s, with no path", u.Scheme, defaultPort)
	}
	at := strings.LastIndexByte(authority, '@')
	user, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	c.Password, _ = url.PathUnescape(password) // Parse has checked it
	if c.User, err = url.PathUnescape(user); err != nil {
		return c, errEncoding
	}
	for address := range strings.SplitSeq(authority[at+1:], ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), defaultPort
		}
		if host == "" || port == "" {
			return c, errors.New("a host or port is missing")
		}
		c.Hosts = append(c.Hosts, net.JoinHostPort(host, port))
	}
	return c, nil
}

// SplitHosts returns a URL for each host of a list, with all else unchanged. It is
// for clients whose URL takes only one.
func SplitHosts(raw string) (urls []string) {
	scheme, rest, ok := strings.Cut(raw, "://")
	if !ok {
		return []string{raw}
	}
	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	for host := range strings.SplitSeq(rest[start:end], ",") {
		urls = append(urls, scheme+"://"+rest[:start]+host+rest[end:])
	}
	return urls
}
