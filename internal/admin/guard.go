package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guard asks every request for the token or, if there is none, that it is local.
func guard(token string, next http.Handler) http.Handler {
	if token == "" {
		return requireLocal(next)
	}
	return requireToken(token, next)
}

// requireToken compares digests, so that timing gives away not even the token's length.
func requireToken(token string, next http.Handler) http.HandlerFunc {
	want := sha256.Sum256([]byte(token))
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(credential)))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="hopwatch admin"`)
			writeError(w, http.StatusUnauthorized, "invalid_admin_token", "Send admin.token in the Authorization header, after the word Bearer.")
			return
		}
		next.ServeHTTP(w, r)
	}
}

// requireLocal keeps out web pages, which reach loopback through the operator's
// browser: under a name of their own (Host), or from another site (Origin).
func requireLocal(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch origin := r.Header.Get("Origin"); {
		case !isLoopback(r.Host):
			writeError(w, http.StatusForbidden, "foreign_host", "With no admin.token, the admin port answers only as localhost or a loopback address. Use one, or set a token.")
		case origin != "" && !strings.EqualFold(origin, "http://"+r.Host):
			writeError(w, http.StatusForbidden, "foreign_origin", "With no admin.token, the admin port does not answer other sites' pages. Open it directly, or set a token.")
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			writeError(w, http.StatusForbidden, "read_only", "With no admin.token, the admin port is read-only. Set one to make changes through it.")
		default:
			next.ServeHTTP(w, r)
		}
	}
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
