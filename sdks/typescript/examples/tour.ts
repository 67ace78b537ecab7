// Lends the agent a function, approves what it asks for, streams a turn, and gets a typed answer.

import { Client, tool } from "drover-sdk";
import { z } from "zod";

const Ticket = z.object({ id: z.int() });
const ticket = tool("ticket", "Look up a ticket", Ticket, ({ id }) => `Ticket ${id}: add a greeting`);
const client = await Client.start();
const session = await client.open({ cwd: ".", tools: [ticket], onQuestion: () => "approve" });
for await (const update of session.stream("Do what ticket 7 says")) {
  if ("progress" in update && update.progress.type === "text") process.stdout.write(update.progress.delta);
}
console.log(`\nClosed ticket ${(await session.ask("Which ticket did you close?", Ticket)).id}`);
await client.close();
