export { Client, type OpenOptions } from "./client.js";
export { DroverError } from "./peer.js";
export type * as protocol from "./protocol.js";
export type { Session } from "./session.js";
export { tool, type Schema, type Tool } from "./tool.js";
