import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { z } from "zod";

const client = new Client({ name: "agent", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(`${process.env.LEASEGATE_URL}/mcp`), {
  requestInit: { headers: { Authorization: `Bearer ${process.env.LEASEGATE_TOKEN}` } },
}));

const { lease, proxyBaseUrl } = await client.request(
  { method: "crp/use", params: { service: "crm", identityScope: "agent-1", ttl: 300 } },
  z.object({ lease: z.object({ id: z.string() }), proxyBaseUrl: z.string() }),
);
try {
  console.log(await (await fetch(`${proxyBaseUrl}/contacts`)).text());
} finally {
  await client.request({ method: "crp/lease", params: { action: "release", leaseId: lease.id } }, z.object({}));
  await client.close();
}
