-- Returns whether the queue is paused.
return redis.call('HGET', claims, paused) and 1 or 0
