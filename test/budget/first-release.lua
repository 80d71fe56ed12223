-- The script that first wrote format v1. Never change it: it stands for the old instances of a deploy.
local key, report = KEYS[1], cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call('HMGET', key, 'fleet', report.id)
local fleet = stored[1] and cjson.decode(stored[1])
local me = stored[2] and cjson.decode(stored[2])
if me and me.seq >= report.seq then return redis.error_reply('STALE report') end

-- A member that has not reported for this long may be dead, so nothing is set aside for it.
local SILENT = 2000
-- Live members report several times in this long.
local REGISTER = 3000

local function pauseGrants(millis)
  fleet.pausedUntil = math.max(fleet.pausedUntil, now + millis)
end

if not fleet then
  fleet = { epoch = now, seenAt = now, plannedAt = 0, pausedUntil = 0, count = 0, total = 0, cap = report.cap }
end
if report.epoch ~= 0 and report.epoch ~= fleet.epoch then
  -- The records were lost. Holders get time to register again or, if strict, to give up.
  pauseGrants(fleet.epoch - now + (report.strict and report.life or math.min(report.life, REGISTER)))
end
if report.epoch ~= 0 and fleet.count > 1 and now - fleet.seenAt > report.life / 2 then
  -- Nobody could reach Redis, so those whose permits have lapsed may well be alive.
  pauseGrants(math.min(report.life, REGISTER))
end
fleet.seenAt = now
local paused = now < fleet.pausedUntil

if not me then
  me = { held = 0, demand = 0, desired = 0, share = report.held, since = now }
  fleet.count = fleet.count + 1
end

-- "since" is when the member's turn began or, if it holds nothing, when it began to wait.
local function hold(held)
  if (held == 0) ~= (me.held == 0) then me.since = now end
  fleet.total = fleet.total + held - me.held
  me.held = held
end

if me.held == 0 and me.demand == 0 then me.since = now end
if report.demand > me.demand or report.desired > me.desired then me.askedAt = now end
hold(report.held)
for _, field in ipairs({ 'seq', 'demand', 'desired', 'size', 'cap', 'life', 'turn' }) do
  me[field] = report[field]
end
me.seenAt = now
fleet.cap = math.min(fleet.cap, me.cap)

-- Who gets a permit when there is not one for each of several equal claims. Lower goes first.
local function rank(member, level, field)
  if level > 0 or field ~= 'demand' then
    -- Those who have it keep it, so that a steady fleet closes nothing.
    return (member.held > level and 0 or 2) + (member.share > level and 0 or 1), 0
  end
  if member.held == 0 then return member.share > 0 and 1 or 2, member.since end
  if now - member.since < member.turn then return 0, member.since end
  return member.share > 0 and 3 or 4, -member.since
end

-- Raises the smallest shares first, each as far as its member's claim. Returns the permits left.
local function raise(members, shares, field, permits)
  local function cost(level)
    local sum = 0
    for _, member in ipairs(members) do
      sum = sum + math.max(0, math.min(level, member[field]) - shares[member])
    end
    return sum
  end
  local level, high = 0, 0
  for _, member in ipairs(members) do high = math.max(high, member[field]) end
  while level < high do
    local middle = math.ceil((level + high) / 2)
    if cost(middle) <= permits then level = middle else high = middle - 1 end
  end
  permits = permits - cost(level)

  local claims = {}
  for _, member in ipairs(members) do
    shares[member] = math.max(shares[member], math.min(level, member[field]))
    if shares[member] == level and member[field] > level then
      claims[#claims + 1] = { member, rank(member, level, field) }
    end
  end
  table.sort(claims, function(a, b)
    if a[2] ~= b[2] then return a[2] < b[2] end
    return a[3] < b[3]
  end)
  local extra = math.min(permits, #claims)
  for index = 1, extra do shares[claims[index][1]] = level + 1 end
  return permits - extra
end

local function divide(members, shares, permits)
  for _, member in ipairs(members) do shares[member] = 0 end
  for _, field in ipairs({ 'demand', 'desired', 'size' }) do
    if permits > 0 then permits = raise(members, shares, field, permits) end
  end
end

local function plan()
  local ids, everyone = {}, {}
  local fields = redis.call('HGETALL', key)
  for index = 1, #fields, 2 do
    local id = fields[index]
    if id ~= 'fleet' and id ~= report.id then
      local member = cjson.decode(fields[index + 1])
      if not paused and now - member.seenAt >= member.life then
        redis.call('HDEL', key, id)
      else
        everyone[#everyone + 1], ids[member] = member, id
      end
    end
  end
  if not report.leaving then everyone[#everyone + 1], ids[me] = me, report.id end

  local heard, holders, shares, silentHeld = {}, {}, {}, 0
  fleet.plannedAt, fleet.count, fleet.total, fleet.cap = now, #everyone, 0, nil
  for _, member in ipairs(everyone) do
    fleet.total = fleet.total + member.held
    fleet.cap = math.min(fleet.cap or member.cap, member.cap)
    if member.held > 0 then holders[#holders + 1] = { ids[member], member.held } end
    if now - member.seenAt < SILENT then
      heard[#heard + 1] = member
    else
      shares[member] = math.min(member.share, member.held)
      silentHeld = silentHeld + member.held
    end
  end
  fleet.cap = fleet.cap or report.cap
  table.sort(holders, function(a, b) return a[2] > b[2] end)
  fleet.top = { unpack(holders, 1, math.min(#holders, 10)) }

  -- A permit that was given up now could not be passed on.
  if paused and fleet.total <= fleet.cap then
    for _, member in ipairs(heard) do shares[member] = member.held end
  else
    local permits = fleet.cap - silentHeld
    divide(heard, shares, permits)
    -- A member whose leases are long cannot come down to its share. The others divide the rest.
    local others = {}
    for _, member in ipairs(heard) do
      if member.held > shares[member] and now - (member.overSince or now) >= member.turn then
        permits = permits - member.held
      else
        others[#others + 1] = member
      end
    end
    if #others < #heard then divide(others, shares, permits) end
  end

  for _, member in ipairs(everyone) do
    local share = shares[member]
    local overSince = member.held > share and (member.overSince or now) or nil
    if share ~= member.share or overSince ~= member.overSince then
      member.share, member.overSince = share, overSince
      if member ~= me then redis.call('HSET', key, ids[member], cjson.encode(member)) end
    end
  end
end

-- Every call plans in a fleet of up to 20. In one of 300, a plan lasts for 140 ms.
if report.leaving or math.abs(now - fleet.plannedAt) >= (fleet.count - 20) / 2 then plan() end

if report.leaving then
  redis.call('HDEL', key, report.id)
else
  -- The share may be older than the claim.
  me.share = math.min(me.share, math.max(me.desired, me.size))
  local grant = paused and 0 or math.min(me.share - me.held, fleet.cap - fleet.total)
  if grant > 0 then hold(me.held + grant) end
  redis.call('HSET', key, report.id, cjson.encode(me), 'fleet', cjson.encode(fleet))
end
if fleet.count == 0 and not paused then
  redis.call('DEL', key)
else
  if report.leaving then redis.call('HSET', key, 'fleet', cjson.encode(fleet)) end
  redis.call('PEXPIRE', key, math.max(report.life * 2, 3600000))
end

return cjson.encode({
  epoch = fleet.epoch, held = me.held, share = me.share, cap = fleet.cap, total = fleet.total, top = fleet.top,
  expecting = me.share > me.held or (me.askedAt or 0) > fleet.plannedAt,
  pausedMillis = math.max(0, fleet.pausedUntil - now),
})
