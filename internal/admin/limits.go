package admin

import (
	"net/http"

	"github.com/hopwatch/hopwatch/gateway"
)

func listLimits(g *gateway.Gateway) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		limits, err := g.Limits()
		if err != nil {
			writeError(w, http.StatusServiceUnavailable, "limiter_unavailable", "The limits cannot be read: "+err.Error())
			return
		}
		writeJSON(w, http.StatusOK, map[string][]gateway.LimitStatus{"limits": limits})
	}
}
