import json, os, urllib.request

def crp(method, **params):
    request = urllib.request.Request(
        os.environ["LEASEGATE_URL"] + "/mcp",
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode(),
        {"Authorization": "Bearer " + os.environ["LEASEGATE_TOKEN"], "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=120) as response:
        reply = json.load(response)
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply["result"]

handle = crp("crp/use", service="crm", identityScope="agent-1", ttl=300)
try:
    with urllib.request.urlopen(handle["proxyBaseUrl"] + "/contacts", timeout=120) as response:
        print(response.read().decode())
finally:
    crp("crp/lease", action="release", leaseId=handle["lease"]["id"])
