// Runs the general scenarios of the official MCP conformance tool against a gateway on this machine.
// The tool sends no bearer token, so a loopback relay adds LEASEGATE_TOKEN. Needs Node 22.
import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";

const scenarios = {
  "0.1.16": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection", "logging-set-level", "resources-list", "prompts-list"],
  "0.2.0-alpha.12": ["tools-list", "http-header-validation", "caching", "sep-2164-resource-not-found", "server-sse-multiple-streams", "server-stateless"],
};

const gateway = new URL("/mcp", process.argv[2] ?? "http://127.0.0.1:7700");
const relay = http.createServer((request, reply) => {
  const headers = { ...request.headers, authorization: `Bearer ${process.env.LEASEGATE_TOKEN}` };
  const onward = http.request(gateway, { method: request.method, headers }, (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers)));
  request.pipe(onward.on("error", () => reply.destroy()));
});
await once(relay.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${relay.address().port}/mcp`;

for (const [version, names] of Object.entries(scenarios)) {
  for (const name of names) {
    const args = ["--yes", `@modelcontextprotocol/conformance@${version}`, "server", "--url", url, "--scenario", name];
    const output = await new Promise((done) => execFile("npx", args, (_, stdout, stderr) => done(stdout + stderr)));
    console.log(version, name, output.match(/^(Passed:|\s+Error:).*/gm)?.join("\n") ?? output);
  }
}
process.exit();
