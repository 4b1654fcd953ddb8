package gateway

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// warnings logs from the request's path: never blocking, and at most once a second.
type warnings struct {
	logger  *slog.Logger
	resting atomic.Bool
}

func (w *warnings) log(message string, details ...slog.Attr) {
	if w.resting.Swap(true) {
		return
	}
	go func() {
		w.logger.LogAttrs(context.Background(), slog.LevelWarn, message, details...)
		time.AfterFunc(time.Second, func() { w.resting.Store(false) })
	}()
}
