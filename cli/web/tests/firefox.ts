import { test } from "node:test";
import { browse, record, saved, startFirefox } from "./harness";
import { tour } from "./tour";

await test("every view of a saved page, in Firefox", () => {
  record("trace.gz");
  return browse(saved("whole.html", "--sources"), tour, startFirefox);
});
