package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/lease"
)

const (
	replicaPatience = time.Second
	// diskPatience outlasts the second between the fsyncs of appendfsync everysec.
	diskPatience    = 2500 * time.Millisecond
	confirmPatience = replicaPatience + diskPatience + patience
)

// sendDurably runs steps and then waits for the replicas and the disk that the
// server has. Redis vouches only for the writes of the connection that asks.
func sendDurably(primary *redis.Client, steps []*step) {
	conn := primary.Conn()
	defer conn.Close()

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	send(ctx, conn.Pipeline(), steps)
	written := slices.DeleteFunc(slices.Clone(steps), func(st *step) bool { return st.outcome() != nil })
	if len(written) == 0 {
		return
	}
	server, err := readInfo(ctx, conn, "server", "replication", "persistence")
	if err == nil {
		err = confirm(conn, server)
	}
	if err != nil {
		for _, st := range written {
			st.err = fmt.Errorf("%w: %w", lease.ErrUnconfirmed, err)
		}
	}
}

func confirm(conn *redis.Conn, server info) error {
	ctx, cancel := context.WithTimeout(context.Background(), confirmPatience)
	defer cancel()
	if replicas := server.onlineReplicas(); replicas > 0 {
		confirmed, err := conn.Wait(ctx, replicas, replicaPatience).Result()
		if err != nil {
			return err
		}
		if int(confirmed) < replicas {
			return fmt.Errorf("%d of %d Redis replicas have it", confirmed, replicas)
		}
	}
	if server.logged() && server.canWaitForDisk() {
		synced, err := conn.Do(ctx, "waitaof", 1, 0, diskPatience.Milliseconds()).Slice()
		if err != nil {
			return err
		}
		if reply(synced).number(0) < 1 {
			return errors.New("it has not reached Redis's disk")
		}
	}
	return nil
}
