-- For wrk: sends `echo` a message as a token peer, and counts every reply that is not its completed task.
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.headers["A2A-Version"] = "1.0"
wrk.headers["Authorization"] = "Bearer " .. os.getenv("TOKEN")
wrk.body = '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":'
    .. '{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hello"}]}}}'

local threads = {}
wrong = 0

function setup(thread)
    table.insert(threads, thread)
end

function response(status, _, body)
    if status ~= 200 or not body:find("TASK_STATE_COMPLETED", 1, true)
        or not body:find('"artifactId":"result","parts":[{"text":"hello"}]', 1, true) then
        wrong = wrong + 1
    end
end

function done(summary, latency)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.timeout
    for _, thread in ipairs(threads) do
        failed = failed + thread:get("wrong")
    end
    io.write(string.format("result: %.0f calls/s, p50 %.1f ms, p99 %.1f ms, %d wrong\n",
        summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000, latency:percentile(99) / 1000, failed))
end
