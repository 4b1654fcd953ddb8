package admin

import (
	"net/http"

	"github.com/hopwatch/hopwatch/internal/alerts"
)

func listAlerts(engine *alerts.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string][]alerts.State{"alerts": engine.States()})
	}
}
