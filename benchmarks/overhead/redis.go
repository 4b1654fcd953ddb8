//go:build linux

package main

import (
	"context"
	"net"
)

// startRedis runs a server that saves nothing, on the load's core.
func (b *bench) startRedis(ctx context.Context) (*process, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, b.loadCore, addr, b.redisPath, "--bind", host, "--port", port, "--dir", b.dir, "--save", "")
}
