package names

// ToPath returns a name as a part of a URL's path. A tilde keeps clients from taking . and ..
// for folders.
func ToPath(name string) string {
	if name == "." || name == ".." {
		return "~" + name
	}
	return name
}

// FromPath undoes ToPath.
func FromPath(part string) string {
	if part == "~." || part == "~.." {
		return part[1:]
	}
	return part
}
