package store

import (
	"bytes"
	"context"
	"time"

	"go.etcd.io/bbolt"
)

// In the file, each sheet is a bucket within sheetsBucket, whose sequence is its expiry in Unix milliseconds.
// sheetDeadlinesBucket lists them in order of expiry.
var sheetsBucket, sheetDeadlinesBucket = []byte("sheets"), []byte("sheet deadlines")

// sheetSweepStep is how many more sheets a write may remove than it adds.
const sheetSweepStep = 16

func (f *file) PutSheets(_ context.Context, sheets []Sheet) error {
	if len(sheets) == 0 {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.update(func(tx *bbolt.Tx) error {
		all, err := tx.CreateBucketIfNotExists(sheetsBucket)
		for i := 0; i < len(sheets) && err == nil; i++ {
			err = putSheet(tx, all, sheets[i])
		}
		if err != nil {
			return err
		}
		return sweepSheets(all, tx.Bucket(sheetDeadlinesBucket), len(sheets)+sheetSweepStep)
	})
}

func putSheet(tx *bbolt.Tx, all *bbolt.Bucket, sheet Sheet) error {
	bucket, err := all.CreateBucketIfNotExists([]byte(sheet.Name))
	if err != nil {
		return err
	}
	for field, value := range sheet.Fields {
		if err := bucket.Put([]byte(field), value); err != nil {
			return err
		}
	}
	if err := bucket.SetSequence(uint64(sheet.Expires.UnixMilli())); err != nil {
		return err
	}
	return put(tx, sheetDeadlinesBucket, append(encodeDeadline(sheet.Expires), sheet.Name...), nil)
}

func sweepSheets(all, deadlines *bbolt.Bucket, limit int) error {
	for range limit {
		stamped, _ := deadlines.Cursor().First()
		if stamped == nil || !expired(stamped) {
			break
		}
		if stamped = bytes.Clone(stamped); all.Bucket(stamped[deadlineSize:]) != nil {
			if err := all.DeleteBucket(stamped[deadlineSize:]); err != nil {
				return err
			}
		}
		if err := deadlines.Delete(stamped); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) ReadSheet(_ context.Context, name string, visit Visitor) error {
	return f.view(func(tx *bbolt.Tx) error {
		var sheet *bbolt.Bucket
		if all := tx.Bucket(sheetsBucket); all != nil {
			sheet = all.Bucket([]byte(name))
		}
		if sheet == nil || int64(sheet.Sequence()) <= time.Now().UnixMilli() {
			return nil
		}
		return sheet.ForEach(func(field, value []byte) error { return visit(string(field), value) })
	})
}
