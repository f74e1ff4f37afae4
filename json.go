package tarry

import (
	"context"
	"encoding/json"
	"fmt"
)

// WithJSON returns t with value, encoded as JSON, as its payload.
func WithJSON[T any](t Task, value T) (Task, error) {
	payload, err := json.Marshal(value)
	if err != nil {
		return t, invalid("Payload", "%v", err)
	}
	t.Payload = payload
	return t, nil
}

// JSONHandler returns a handler that decodes each payload for h. A task whose
// payload does not decode is dead at once, since no retry would mend it.
func JSONHandler[T any](h func(ctx context.Context, d Delivery, value T) error) Handler {
	return func(ctx context.Context, d Delivery) error {
		var value T
		if err := json.Unmarshal(d.Payload, &value); err != nil {
			return Permanent(fmt.Errorf("decode the payload as %T: %w", value, err))
		}
		return h(ctx, d, value)
	}
}
