// Bundles src/ into dist/page.html, which the CLI embeds. With --check it only compares the two.

import { buildSync } from "esbuild";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const OUTPUT = "dist/page.html";

/** @param {string} entry */
function bundle(entry) {
  const options = { absWorkingDir: process.cwd(), bundle: true, minify: true, target: "es2022" };
  const text = buildSync({ ...options, entryPoints: [entry], write: false }).outputFiles[0]?.text ?? "";
  if (/<!--|<\/(script|style)/i.test(text)) throw new Error(`${entry} has text that would end its element`);
  return text;
}

/** @param {string} text */
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

/** @type {{ dependencies: Record<string, string> }} */
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const notices = Object.entries(dependencies).map(
  ([name, version]) => `This page includes ${name} ${version}.\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`,
);
const [script, style] = [bundle("src/main.ts"), bundle("src/style/index.css")];
/** @type {Record<string, string>} */
const parts = { notices: notices.join("\n"), script, style, scriptHash: hash(script), styleHash: hash(style) };
const page = readFileSync("src/page.html", "utf8").replace(/\{\{(\w+)\}\}/g, (whole, name) => parts[name] ?? whole);

if (!process.argv.includes("--check")) {
  writeFileSync(OUTPUT, page);
} else if (readFileSync(OUTPUT, "utf8") !== page) {
  console.error(`cli/web/${OUTPUT} does not match its sources: run \`npm run build\` in cli/web`);
  process.exit(1);
}
