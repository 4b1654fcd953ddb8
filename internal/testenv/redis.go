//go:build unix

package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// Redis is a real redis-server on loopback that saves nothing.
type Redis struct {
	// Addr is its host and port, which a restart keeps.
	Addr string

	t        testing.TB
	program  string
	password string
	args     []string
	log      string
	process  *exec.Cmd
}

// StartRedis runs redis-server, with any further arguments, until the test ends.
func StartRedis(t testing.TB, extraArgs ...string) *Redis {
	t.Helper()
	return newRedis(t, "redis-server").start(extraArgs)
}

// StartValkey is [StartRedis] for valkey-server.
func StartValkey(t testing.TB, extraArgs ...string) *Redis {
	t.Helper()
	return newRedis(t, "valkey-server").start(extraArgs)
}

func newRedis(t testing.TB, program string) *Redis {
	dir := t.TempDir()
	r := &Redis{Addr: FreeAddr(t), t: t, program: program, log: filepath.Join(dir, "redis.log")}
	host, port, _ := net.SplitHostPort(r.Addr)
	r.args = []string{"--bind", host, "--port", port, "--save", "", "--dir", dir, "--logfile", r.log}
	t.Cleanup(r.Stop)
	return r
}

func (r *Redis) start(extraArgs []string) *Redis {
	r.t.Helper()
	r.args = append(r.args, extraArgs...)
	r.Restart()
	return r
}

// URL is what goes in redis.url.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Freeze suspends the server: connections stay open and nothing is answered.
func (r *Redis) Freeze() {
	r.t.Helper()
	r.signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	for !status.Stopped() {
		if _, err := syscall.Wait4(r.process.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil && err != syscall.EINTR {
			r.t.Fatalf("waiting for redis-server to freeze: %v", err)
		}
	}
}

// Thaw resumes a frozen server, which then runs what it was sent meanwhile.
func (r *Redis) Thaw() { r.signal(syscall.SIGCONT) }

// Stop kills the server, if it is running.
func (r *Redis) Stop() {
	if r.process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait()
		r.process = nil
	}
}

// Restart stops the server if need be, and starts an empty one at the same address.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Stop()
	process := exec.Command(Program(r.t, r.program), r.args...)
	dieWithParent(process)
	if err := process.Start(); err != nil {
		r.t.Fatalf("starting redis-server: %v", err)
	}
	r.process = process
	for deadline := time.Now().Add(20 * time.Second); !r.answers(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(r.log)
			r.t.Fatalf("redis-server does not answer at %s:\n%s", r.Addr, log)
		}
	}
}

// answers takes any reply for a yes, since the server may want a password.
func (r *Redis) answers() bool {
	conn, err := net.DialTimeout("tcp", r.Addr, time.Second)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if _, err = conn.Write([]byte("PING\r\n")); err == nil {
		_, err = conn.Read(make([]byte, 64))
	}
	return err == nil
}

func (r *Redis) signal(signal syscall.Signal) {
	r.t.Helper()
	if err := r.process.Process.Signal(signal); err != nil {
		r.t.Fatalf("signalling redis-server: %v", err)
	}
}
