//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pollInterval = 20 * time.Millisecond
	pollTimeout  = 10 * time.Second
)

// A proxy is a process that listens on addr and runs on one core.
type proxy struct {
	addr string
	cmd  *exec.Cmd
}

func startProxy(ctx context.Context, core int, addr string, command ...string) (*proxy, error) {
	cmd := exec.Command("taskset", append([]string{"--cpu-list", strconv.Itoa(core)}, command...)...)
	cmd.Env = []string{} // no GOMAXPROCS, OTEL_* or proxy variable changes what is measured
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &proxy{addr: addr, cmd: cmd}
	if err := poll(ctx, p.dial); err != nil {
		p.stop()
		return nil, fmt.Errorf("%s did not start: %w", command[0], err)
	}
	return p, nil
}

func (p *proxy) dial() error {
	conn, err := net.Dial("tcp", p.addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (p *proxy) stop() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	_ = p.cmd.Wait()         // reports the kill
}

// cpuTime is the user and system time of all the process's threads, to the nanosecond.
func (p *proxy) cpuTime() (time.Duration, error) {
	const schedulerClock = 2
	clock := ^int32(p.cmd.Process.Pid)<<3 | schedulerClock // what clock_getcpuclockid(3) returns
	var t unix.Timespec
	if err := unix.ClockGettime(clock, &t); err != nil {
		return 0, fmt.Errorf("reading the proxy's CPU time: %w", err)
	}
	return time.Duration(t.Nano()), nil
}

// allowedCores lists the cores that this process may run on.
func allowedCores() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, err
	}
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// reserveProxyCore moves this process to the first core, and returns the last for the proxies.
func reserveProxyCore() (int, error) {
	cores, err := allowedCores()
	if err != nil {
		return 0, err
	}
	if len(cores) < 2 {
		return 0, errors.New("two cores are needed: one for the proxy and one for the load")
	}
	runtime.GOMAXPROCS(1)
	pin := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", strconv.Itoa(cores[0]), strconv.Itoa(os.Getpid()))
	if out, err := pin.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("taskset: %w: %s", err, out)
	}
	return cores[len(cores)-1], nil
}

func findProgram(name, debianPackage string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} { // only root has sbin on PATH
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH; install it with: apt-get install %s", name, debianPackage)
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// poll repeats check until it passes, or returns its last error after pollTimeout.
func poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	for {
		if err := check(); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
}
