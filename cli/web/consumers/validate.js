// @ts-check
// Holds each NAME-*.json in the current folder against docs/schemas/NAME.schema.json, twice: as published, open to
// additions, and closed, so that a field or a value that is not described fails.

import { readFileSync, readdirSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";

/**
 * @typedef {object} Schema
 * @property {string} [description]
 * @property {Record<string, Schema>} [properties]
 * @property {Record<string, Schema>} [$defs]
 * @property {Schema} [items]
 * @property {Schema[]} [anyOf]
 * @property {unknown[]} [examples]
 * @property {unknown[]} [enum]
 * @property {boolean} [unevaluatedProperties]
 */

const FOLDER = new URL("../../../docs/schemas/", import.meta.url);

/**
 * @param {Schema} schema
 * @param {boolean} isWhole It describes a whole value. A definition may describe only some fields of one.
 */
function close(schema, isWhole) {
  if (isWhole) schema.unevaluatedProperties = false;
  if (schema.examples) schema.enum = schema.examples;
  if (schema.items) close(schema.items, true);
  for (const part of [...Object.values(schema.$defs ?? {}), ...(schema.anyOf ?? [])]) close(part, false);
  for (const [name, field] of Object.entries(schema.properties ?? {})) {
    if (!field.description) throw new Error(`${name} has no description`);
    close(field, true);
  }
}

const published = new Ajv2020({ strict: true, allowUnionTypes: true });
const closed = new Ajv2020({ strict: false });
for (const name of readdirSync(FOLDER)) {
  const read = () => JSON.parse(readFileSync(new URL(name, FOLDER), "utf8"));
  published.addSchema(read());
  const schema = read();
  close(schema, true);
  closed.addSchema(schema);
}

const files = readdirSync(".").filter((name) => name.endsWith(".json"));
for (const file of files.sort()) {
  const document = JSON.parse(readFileSync(file, "utf8"));
  for (const [how, validator] of Object.entries({ "as published": published, closed })) {
    if (validator.validate(`${file.split("-")[0]}.schema.json`, document)) continue;
    console.error(`${file}: ${how}: ${JSON.stringify(validator.errors?.slice(0, 3))}`);
    process.exitCode = 1;
  }
}
if (!process.exitCode) console.log(`${files.length} files fit`);
