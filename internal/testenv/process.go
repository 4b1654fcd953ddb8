package testenv

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen soon.
const Patience = 20 * time.Second

// FreeAddr returns a loopback address on which nothing listens, and keeps it
// from every other test, in any process, until this test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	// Below 32768, the kernel gives a port to nobody who did not ask for it by number.
	const first, count = 12000, 20000
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(first+rand.IntN(count))
		// Holding the UDP port is the lock on the TCP port of the same number.
		lock, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if probe, err := net.Listen("tcp", addr); err == nil && probe.Close() == nil {
			t.Cleanup(func() { _ = lock.Close() })
			return addr
		}
		_ = lock.Close()
	}
	t.Fatal("found no free port on 127.0.0.1")
	return ""
}

// Eventually polls done until it is true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Process is a child of the test.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// StartProcess starts cmd and keeps whichever of its outputs the caller has not
// redirected, to show if the test fails. The child is killed when the test ends
// and, on Linux, when the test binary dies.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = time.Second // a grandchild may hold the pipes open
	dieWithParent(cmd)
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		t.Fatalf("start %s: %v", cmd.Path, err)
	}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s %q\nstdout:\n%s\nstderr:\n%s", p.name(), cmd.Args[1:], tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func (p *Process) run(started chan<- error) {
	// The parent whose death kills the child is a thread, so keep this one alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // the status is read from ProcessState
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.from(0) }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.from(0) }

// Signal sends the process a signal.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Fatalf("signal %s: %v", p.name(), err)
	}
}

// Kill ends the process with no chance to clean up, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has gone already
	<-p.exited
}

// Stop interrupts the process, as Ctrl-C does, and returns its exit code.
func (p *Process) Stop(t testing.TB) int {
	t.Helper()
	p.Signal(t, os.Interrupt)
	return p.Wait(t)
}

// Wait returns the exit code once the process has ended by itself.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Eventually(t, p.name()+" to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await is [Eventually], but fails at once if the process ends first.
func (p *Process) Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		t.Helper()
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			t.Fatalf("%s ended (%v) while the test waited for %s", p.name(), p.cmd.ProcessState, what)
		}
		return false
	})
}

// AwaitListening returns once addr accepts connections.
func (p *Process) AwaitListening(t testing.TB, addr string) {
	t.Helper()
	p.Await(t, "a listener on "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) from(offset int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.text.Bytes()[offset:])
}

func tail(output string) string {
	const shown = 4096
	return strings.TrimSpace(output[max(0, len(output)-shown):])
}
