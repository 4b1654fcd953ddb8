package configs

import "strings"

// Match reports whether name fits pattern, in which * stands for any run of
// characters, slashes included. Letter case counts. It never backtracks or allocates.
func Match(pattern, name string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return literal == name
	}
	name, found := strings.CutPrefix(name, literal)
	for found {
		if literal, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(name, literal)
		}
		_, name, found = strings.Cut(name, literal)
	}
	return false
}
