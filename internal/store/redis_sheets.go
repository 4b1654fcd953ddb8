package store

import (
	"context"
	"fmt"
)

// sheetStep is how many fields one Redis command carries, so that admission never waits behind a large one.
const sheetStep = 32

func (s *redisStore) sheet(name string) string { return s.prefix + ":sheet:" + format + ":" + name }

func (s *redisStore) PutSheets(ctx context.Context, sheets []Sheet) error {
	for _, sheet := range sheets {
		var pairs []any
		left := len(sheet.Fields)
		for field, value := range sheet.Fields {
			if pairs, left = append(pairs, field, value), left-1; len(pairs) < 2*sheetStep && left > 0 {
				continue
			}
			step := s.client.Pipeline()
			step.HSet(ctx, s.sheet(sheet.Name), pairs...)
			step.PExpireAt(ctx, s.sheet(sheet.Name), sheet.Expires)
			if _, err := step.Exec(ctx); err != nil {
				return fmt.Errorf("redis: %w", err)
			}
			pairs = pairs[:0]
		}
	}
	return nil
}

func (s *redisStore) ReadSheet(ctx context.Context, name string, visit Visitor) error {
	visited := map[string]bool{} // A scan may repeat itself.
	var value []byte
	for cursor := uint64(0); ; {
		pairs, next, err := s.client.HScan(ctx, s.sheet(name), cursor, "", 4*sheetStep).Result()
		if err != nil {
			return fmt.Errorf("redis: %w", err)
		}
		for i := 0; i < len(pairs) && err == nil; i += 2 {
			if !visited[pairs[i]] {
				value = append(value[:0], pairs[i+1]...)
				visited[pairs[i]], err = true, visit(pairs[i], value)
			}
		}
		if cursor = next; cursor == 0 || err != nil {
			return err
		}
	}
}
