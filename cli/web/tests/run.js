// Runs the tests of NAME.ts, which Node 18 cannot read by itself. tests/tests/e2e/page.rs starts it in a folder with
// ./app built from a program in driven, and with the binaries under test in TRACKER and LIBTRACK.

import { buildSync } from "esbuild";
import { fileURLToPath, pathToFileURL } from "node:url";

/** @param {string} path */
const near = (path) => fileURLToPath(new URL(path, import.meta.url));
const outfile = near(`../node_modules/.cache/tests/${process.argv[2]}.mjs`);
buildSync({ entryPoints: [near(`${process.argv[2]}.ts`)], outfile, bundle: true, packages: "external", format: "esm" });
await import(pathToFileURL(outfile).href);
