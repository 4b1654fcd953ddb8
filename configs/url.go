package configs

import (
	"net/url"
	"strings"
)

// URL returns the address of an endpoint such as "chat/completions", joined to
// BaseURL as an SDK would join it. A base with no path gets /v1, and its query is kept.
// An empty endpoint gives the base with one trailing slash.
// It returns nil if BaseURL does not parse, which cannot happen in a loaded Config.
func (u *Upstream) URL(endpoint string) *url.URL {
	joined, err := url.Parse(u.BaseURL)
	if err != nil {
		return nil
	}
	if strings.Trim(joined.Path, "/") == "" {
		joined.Path, joined.RawPath = "/v1", ""
	}
	tail := &url.URL{Path: "/" + strings.TrimLeft(endpoint, "/")}
	joined.RawPath = strings.TrimRight(joined.EscapedPath(), "/") + tail.EscapedPath()
	joined.Path, _ = url.PathUnescape(joined.RawPath) // EscapedPath's output always unescapes.
	return joined
}
