-- For wrk: posts BODY, and counts every reply that lacks one of the words in EXPECT.
-- PROOFS names a file with a value of Writ-Proof on each line, each of which is sent once.
wrk.method = "POST"
wrk.body = os.getenv("BODY")

local expected, threads = {}, {}
for word in os.getenv("EXPECT"):gmatch("%S+") do
  table.insert(expected, word)
end
wrong = 0

if os.getenv("PROOFS") then
  local before, after, next_proof

  function init()
    wrk.headers["Writ-Proof"] = "PROOF"
    before, after = wrk.format():match("^(.-: )PROOF(.*)$")
    next_proof = io.lines(os.getenv("PROOFS"))
  end

  function request()
    return before .. next_proof() .. after
  end
end

function setup(thread)
  table.insert(threads, thread)
end

function response(status, _, body)
  for _, word in ipairs(expected) do
    if status ~= 200 or not body:find(word, 1, true) then
      wrong = wrong + 1
      return
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("wrong")
  io.write(string.format("result %d %d %d %d %d\n",
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed))
end
