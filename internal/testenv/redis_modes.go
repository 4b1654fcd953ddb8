//go:build unix

package testenv

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Replicated is a Redis deployment in which a replica takes over from a master
// that has been silent for about a second.
type Replicated struct {
	Masters []*Redis
	// Sentinel is nil in a cluster.
	Sentinel *Redis
	// Settings are the keys of the redis section that lead to it, in YAML's flow style.
	Settings string
}

// The name under which the sentinel watches its master, and the sentinel's own password.
const (
	SentinelMaster   = "limits"
	SentinelPassword = "sentinel-secret"
)

// StartSentinel runs a master, its replica and one sentinel.
func StartSentinel(t testing.TB) *Replicated {
	t.Helper()
	master := StartRedis(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(master.Addr)
	StartRedis(t, "--replicaof", host, port).awaitReply("master_link_status:up", "INFO", "replication")
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	config := fmt.Sprintf("sentinel monitor %[1]s %s %s 1\nsentinel down-after-milliseconds %[1]s 1000\n"+
		"sentinel failover-timeout %[1]s 3000\nrequirepass %[4]s\n", SentinelMaster, host, port, SentinelPassword)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	sentinel := newRedis(t, "redis-server")
	sentinel.args, sentinel.password = slices.Concat([]string{file, "--sentinel"}, sentinel.args), SentinelPassword
	sentinel.Restart()
	sentinel.awaitReply("master-link-status ok", "SENTINEL", "REPLICAS", SentinelMaster)
	return &Replicated{
		Masters: []*Redis{master}, Sentinel: sentinel,
		Settings: fmt.Sprintf("sentinel: {master: %s, addresses: [%q], password: %s}", SentinelMaster, sentinel.Addr, SentinelPassword),
	}
}

// StartCluster runs three masters with a replica each.
func StartCluster(t testing.TB) *Replicated {
	t.Helper()
	const masters, slots = 3, 16384
	var nodes []*Redis
	for i := range 2 * masters {
		_, bus, _ := net.SplitHostPort(FreeAddr(t))
		node := StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "1000",
			"--cluster-replica-validity-factor", "0", "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < masters {
			node.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/masters, (i+1)*slots/masters-1)
		}
		host, port, _ := net.SplitHostPort(node.Addr)
		for _, earlier := range nodes {
			earlier.Do("CLUSTER", "MEET", host, port, bus)
		}
		nodes = append(nodes, node)
	}
	for i, replica := range nodes[masters:] {
		id := nodes[i].Do("CLUSTER", "MYID")
		replica.awaitReply("OK", "CLUSTER", "REPLICATE", id)
		replica.awaitReply("master_link_status:up", "INFO", "replication")
		for _, node := range nodes {
			node.awaitReply("slave "+id, "CLUSTER", "NODES")
		}
	}
	for _, node := range nodes {
		node.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
	}
	return &Replicated{Masters: nodes[:masters], Settings: fmt.Sprintf("url: %q, cluster: true", nodes[0].URL())}
}

// MasterOf returns the master that holds a key, once its replica has caught up.
func (d *Replicated) MasterOf(key string) *Redis {
	for _, master := range d.Masters {
		if reply, _ := master.try("EXISTS", key); reply == "1" {
			offset, _, _ := strings.Cut(strings.SplitAfter(master.Do("INFO", "replication"), "master_repl_offset:")[1], "\r")
			Eventually(master.t, "the replica to catch up", func() bool {
				_, acknowledged, _ := strings.Cut(master.Do("INFO", "replication"), ",offset=")
				var has, wants int64
				_, err := fmt.Sscanf(offset+" "+acknowledged, "%d %d", &wants, &has)
				return err == nil && has >= wants
			})
			return master
		}
	}
	d.Masters[0].t.Fatalf("no master holds %s", key)
	return nil
}

// Do runs a command, which must succeed, and returns its reply as text.
func (r *Redis) Do(command ...any) string {
	r.t.Helper()
	reply, err := r.try(command...)
	if err != nil {
		r.t.Fatalf("%v at %s: %v", command, r.Addr, err)
	}
	return reply
}

func (r *Redis) try(command ...any) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: r.Addr, Password: r.password, Protocol: 2})
	defer func() { _ = client.Close() }()
	reply, err := client.Do(r.t.Context(), command...).Result()
	return fmt.Sprint(reply), err
}

func (r *Redis) awaitReply(text string, command ...any) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprintf("%q from %v at %s", text, command, r.Addr), func() bool {
		reply, _ := r.try(command...)
		return strings.Contains(reply, text)
	})
}
