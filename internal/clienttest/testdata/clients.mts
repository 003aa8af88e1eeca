// Drives the gateway with both official TypeScript clients. scripts_test.go sets the environment.
import assert from "node:assert/strict";
import { sign } from "node:crypto";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { z } from "zod";

const env = process.env as Record<string, string>;
const info = { name: "test", version: "1" };
const capabilities = { experimental: { crp: { version: "0.2" } } };
const Handle = z.object({ proxyBaseUrl: z.string(), grantedScopes: z.array(z.string()), sessionToken: z.string() });

const flavours = [
  { name: "sdk", modern: false, make: () => new ClientV1(info, { capabilities }), Http: HttpV1, Stdio: StdioV1 },
  { name: "client", modern: false, make: () => new v2.Client(info, { capabilities }), Http: v2.StreamableHTTPClientTransport, Stdio: StdioV2 },
  {
    name: "client, 2026-07-28", modern: true, Http: v2.StreamableHTTPClientTransport, Stdio: StdioV2,
    make: () => new v2.Client(info, { capabilities, versionNegotiation: { mode: "auto" } }),
  },
];

// The two packages have the same surface under different types.
type AnyClient = any;

async function callTool(client: AnyClient, name: string, args: object) {
  const result = await client.callTool({ name, arguments: args });
  assert.doesNotMatch(JSON.stringify(result), /"sessionToken\\?":/);
  const body = JSON.parse(result.content[0].text);
  if (result.structuredContent) assert.deepEqual(result.structuredContent, body);
  return { failed: Boolean(result.isError), body };
}

async function expectProxy(base: string, status: number, text: string) {
  for (let replica = 0; replica < 2; replica++) {
    const reply = await fetch(`${base}/contacts`);
    const body = await reply.text();
    assert.ok(reply.status === status && body.includes(text), `${reply.status} ${body}`);
  }
}

async function useLeases(client: AnyClient) {
  assert.equal(client.getServerCapabilities().experimental.crp.version, "0.2");
  const params = { service: "crm", identityScope: "agent-1" };
  await expectProxy((await client.request({ method: "crp/use", params }, Handle)).proxyBaseUrl, 200, "agent-1");
  await assert.rejects(client.request({ method: "crp/use", params: { service: "models" } }, Handle),
    (error: any) => error.code === -33020 && Boolean(error.data.approvalId));

  // Once it has listed the tools, a client holds each result to its output schema.
  const { tools } = await client.listTools();
  assert.equal(tools.filter((tool: any) => tool.name.startsWith("crp_") && tool.outputSchema && tool.annotations).length, 4);
  assert.equal((await callTool(client, "crp_list", {})).body.services.length, 2);
  const { lease, proxyBaseUrl } = (await callTool(client, "crp_use", params)).body;
  await expectProxy(proxyBaseUrl, 200, "agent-1");
  assert.equal((await callTool(client, "crp_lease", { action: "renew", leaseId: lease.id, ttl: 1234 })).body.lease.ttl, 1234);
  assert.ok((await callTool(client, "crp_lease", { action: "release", leaseId: lease.id })).body.released);
  await expectProxy(proxyBaseUrl, 403, "lease_revoked");
  const second = (await callTool(client, "crp_use", params)).body;
  assert.ok((await callTool(client, "crp_revoke", { leaseId: second.lease.id })).body.revoked);

  const { failed, body } = await callTool(client, "crp_use", { service: "nowhere" });
  assert.deepEqual([failed, body.code, body.name, body.data.name], [true, -33002, "service_not_found", "service_not_found"]);
}

function present(nonce: string) {
  const proof = sign(null, Buffer.from(nonce), env.AGENT_KEY).toString("base64url");
  return { presentation: { type: "credat:presentation", delegation: env.DELEGATION, nonce, proof, from: env.AGENT_DID } };
}

async function logInOverHttp(): Promise<string> {
  const post = async (step: string, body: object) => (await fetch(`${env.LEASEGATE_URL}/credat/${step}`,
    { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) })).json();
  return (await post("authenticate", present((await post("challenge", {})).nonce))).sessionToken;
}

async function useDelegation(client: AnyClient) {
  const params = { service: "crm", identityScope: "self" };
  assert.deepEqual((await client.request({ method: "crp/use", params }, Handle)).grantedScopes, ["read"]);
  await expectProxy((await callTool(client, "crp_use", params)).body.proxyBaseUrl, 200, env.AGENT_DID);
}

for (const { name, modern, make, Http, Stdio } of flavours) {
  const overHttp = (bearer?: string) => new Http(new URL(`${env.LEASEGATE_URL}/mcp`),
    { requestInit: { headers: bearer ? { Authorization: `Bearer ${bearer}` } : {} } });
  const check = async (what: string, transport: object, run: (client: AnyClient) => Promise<void>) => {
    const client: AnyClient = make();
    await client.connect(transport);
    assert.equal(client.getNegotiatedProtocolVersion?.() === "2026-07-28", modern);
    await run(client).finally(() => client.close());
    console.log(`passed: ${name}: ${what}`);
  };

  await check("leases over HTTP", overHttp(env.LEASEGATE_TOKEN), useLeases);
  await check("leases over stdio", new Stdio({ command: env.LEASEGATE_BINARY, args: ["mcp"], env }), useLeases);
  await check("Credat over HTTP", overHttp(await logInOverHttp()), useDelegation);
  await check("Credat as tools", overHttp(), async (client) => {
    await assert.rejects(client.callTool({ name: "crp_list", arguments: {} }));
    const challenge = await callTool(client, "credat:challenge", {});
    if (modern) return assert.match(challenge.body.error, /\/credat\/challenge/);
    assert.ok((await callTool(client, "credat:authenticate", present(challenge.body.nonce))).body.authenticated);
    await useDelegation(client);
  });
}
