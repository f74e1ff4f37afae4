-- ARGV: serial, then in microseconds the booking's earliest time, its length and
-- backend.RateChangeWait, then its interval. Returns the time of its first slot.
-- This is backend.Timetable.Book. A replay only wastes slots, so there is no
-- receipt, and the timetable's key comes in its place.
local timetable = receipt
local from, length, change_wait, interval = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]

-- Removing first lets a full server drain. A migrating slot may lack that key.
redis.pcall('ZREM', due, nobody)

local last_end, last_interval = (redis.call('GET', timetable) or ''):match('^(%d+) (%d+)$')
local first = tonumber(last_end or 0)
if last_interval ~= interval then first = math.min(first, from + change_wait) end
first = math.max(first, from)

-- The key's life is counted by the worker's clock, with a minute for the others'.
local life = math.ceil((first + length - from) / 1000) + 60000
redis.call('SET', timetable, string.format('%.0f %s', first + length, interval), 'PX', string.format('%.0f', life))
return first
