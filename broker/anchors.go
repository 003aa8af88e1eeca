package broker

import (
	"context"
	"log/slog"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

const (
	anchorRoll = "anchors"
	anchorLife = 30 * 24 * time.Hour
)

// Anchor keeps the tip of an audit chain in the store, out of reach of whoever can
// change the log's folder.
func (b *Broker) Anchor(ctx context.Context, chain string, anchor []byte) error {
	name, until := kindAnchor+":"+chain, b.now().Add(anchorLife)
	if err := records.Put(ctx, b.book, name, anchor, until); err != nil {
		return err
	}
	return b.store.Enroll(ctx, lease.Roll{Name: anchorRoll}, name, until)
}

// Anchors returns what [Broker.Anchor] has kept in a store. It writes nothing.
func Anchors(ctx context.Context, store lease.Store, keyring *seal.Keyring) ([][]byte, error) {
	return records.ReadAll[[]byte](ctx, records.NewReader(store, keyring, slog.Default()), anchorRoll)
}
