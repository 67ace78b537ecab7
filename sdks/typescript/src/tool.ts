// A program's own function as a tool for the model, and the schemas of arguments and answers.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { DroverError } from "./peer.js";
import type { Autonomy, ClientTool } from "./protocol.js";

type Standard<T> = StandardSchemaV1<unknown, T> & StandardJSONSchemaV1<unknown, T>;

/** A JSON Schema, or a schema from a library that can give one, such as Zod. */
export type Schema<T> = Standard<T> | { type: string; [keyword: string]: unknown };

export interface Tool {
  declaration: ClientTool;
  run(input: unknown): Promise<unknown>;
}

/** `risk` is the lowest autonomy at which it runs unasked. The model reads the message of what `run` throws. */
export function tool<T>(
  name: string,
  description: string,
  input: Schema<T>,
  run: (input: T) => unknown,
  { risk = "off" }: { risk?: Autonomy } = {},
): Tool {
  return {
    declaration: { name, description, input_schema: jsonSchema(input), risk },
    run: async (value) => run(await parse(input, value)),
  };
}

const isStandard = <T>(schema: Schema<T>): schema is Standard<T> => "~standard" in schema;

export function jsonSchema<T>(schema: Schema<T>): Record<string, unknown> {
  return isStandard(schema) ? schema["~standard"].jsonSchema.input({ target: "draft-2020-12" }) : schema;
}

/** The daemon has checked the value against the JSON Schema. A library may check more, and convert. */
export async function parse<T>(schema: Schema<T>, value: unknown): Promise<T> {
  if (!isStandard(schema)) return value as T;
  const result = await schema["~standard"].validate(value);
  if (result.issues) throw new DroverError(result.issues.map((issue) => issue.message).join("; "));
  return result.value;
}
