-- ARGV: serial, then in microseconds the booking's earliest and latest start, its
-- interval and its span. Returns the time of the first slot that it can have.
-- This is backend.Timetable.Book. A replay only wastes slots, so there is no
-- receipt, and the timetable's key comes in its place.
local timetable = receipt
local from, latest, interval, span = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

-- Removing first lets a full server drain. A migrating slot may lack that key.
redis.pcall('ZREM', due, nobody)

local first = math.max(from, (tonumber(redis.call('GET', timetable)) or 0) + interval)
if first <= latest then
  -- The key's life is counted by the worker's clock, with a minute for the others'.
  local life = math.ceil((first + span + interval - from) / 1000) + 60000
  redis.call('SET', timetable, string.format('%.0f', first + span), 'PX', string.format('%.0f', life))
end
return first
